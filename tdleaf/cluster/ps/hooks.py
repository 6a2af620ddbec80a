"""What the chief's MonitoredTrainingSession does on a timer: checkpoints and summaries."""

import textwrap
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.summary.writer.event_file_writer import _pywrap_events_writer

from tdleaf.engine.memory import Array

_v1 = tf.compat.v1
_HISTOGRAM_BINS = 30


class PeriodicHook(_v1.train.SessionRunHook):  # type: ignore[name-defined]
    """Calls `action` after a step, every so many `seconds`. The stock hooks would have the ps write the files."""

    def __init__(self, seconds: Callable[[], float], action: Callable[[], None]) -> None:
        self._seconds = seconds
        self._action = action
        self._called_at = time.monotonic()

    def after_run(self, run_context: Any, run_values: Any) -> None:
        if time.monotonic() - self._called_at >= self._seconds():
            self._called_at = time.monotonic()
            self._action()


def _histogram(values: Array) -> Any:
    counts, edges = np.histogram(values, _HISTOGRAM_BINS)
    sums = {"num": values.size, "sum": float(values.sum()), "sum_squares": float(np.square(values).sum())}
    return _v1.HistogramProto(min=edges[0], max=edges[-1], bucket_limit=edges[1:], bucket=counts, **sums)


def _summary_value(tag: str, value: Any) -> Any:
    if isinstance(value, str):
        text = _v1.SummaryMetadata(plugin_data=_v1.SummaryMetadata.PluginData(plugin_name="text"))
        as_code = textwrap.indent(value, " " * 4)  # TensorBoard would read it as Markdown
        return _v1.Summary.Value(tag=tag, metadata=text, tensor=_v1.make_tensor_proto(as_code))
    if isinstance(value, np.ndarray):
        return _v1.Summary.Value(tag=tag, histo=_histogram(value))
    return _v1.Summary.Value(tag=tag, simple_value=value)


class Summaries:
    """TensorBoard's event files: a series for each network. Its step counts positions, so that runs line up."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writers: dict[str, Any] = {}

    def write(self, network: str, positions: int, values: Mapping[str, Any]) -> None:
        """A value is a number, text, or an array for a histogram. None is left out."""
        known = [_summary_value(tag, value) for tag, value in values.items() if value is not None]
        self._write(network, step=positions, summary=_v1.Summary(value=known))

    def forget_after(self, network: str, positions: int) -> None:
        """Makes TensorBoard drop the later steps, which the run has lost and will take again."""
        self._write(network, step=positions + 1, session_log=_v1.SessionLog(status=_v1.SessionLog.START))

    def _write(self, network: str, **fields: Any) -> None:
        """The public writer flushes from a thread of its own, which a full disk would end."""
        try:
            if network not in self._writers:
                (folder := self._folder / "tensorboard" / network).mkdir(parents=True, exist_ok=True)
                self._writers[network] = _pywrap_events_writer.EventsWriter(bytes(folder / "events"))
            event = _v1.Event(wall_time=time.time(), **fields)
            self._writers[network].WriteEvent(event)
            self._writers[network].Flush()
        except (tf.errors.OpError, RuntimeError) as error:
            self._writers.pop(network, None)
            raise OSError(str(error)) from error
