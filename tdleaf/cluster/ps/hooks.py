"""What the chief's MonitoredTrainingSession does on a timer: checkpoints and summaries."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.python.summary.writer.event_file_writer import _pywrap_events_writer

_v1 = tf.compat.v1


class Timer:
    """Outlives the sessions whose hooks use it."""

    def __init__(self, seconds: Callable[[], float]) -> None:
        self._seconds = seconds
        self._last = time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() - self._last >= self._seconds()

    def reset(self) -> None:
        self._last = time.monotonic()


class PeriodicHook(_v1.train.SessionRunHook):  # type: ignore[name-defined]
    """Fetches values from the ps for `action`. The stock hooks would have the ps write the files."""

    def __init__(self, timer: Timer, fetches: Any, action: Callable[[Any], None]) -> None:
        self._timer = timer
        self._fetches = fetches
        self._action = action

    def before_run(self, run_context: Any) -> Any:
        return _v1.train.SessionRunArgs(self._fetches) if self._timer.is_due() else None

    def after_run(self, run_context: Any, run_values: Any) -> None:
        if run_values.results is not None:
            self._timer.reset()
            self._action(run_values.results)


class Summaries:
    """TensorBoard's event files: a series for each network, whose step is its update."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writers: dict[str, Any] = {}

    def write(self, network: str, update: int, scalars: Mapping[str, Any]) -> None:
        """The public writer flushes from a thread of its own, which a full disk would end."""
        values = [_v1.Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items() if value is not None]
        try:
            if network not in self._writers:
                (folder := self._folder / "tensorboard" / network).mkdir(parents=True, exist_ok=True)
                self._writers[network] = _pywrap_events_writer.EventsWriter(bytes(folder / "events"))
            event = _v1.Event(wall_time=time.time(), step=update, summary=_v1.Summary(value=values))
            self._writers[network].WriteEvent(event)
            self._writers[network].Flush()
        except (tf.errors.OpError, RuntimeError) as error:
            self._writers.pop(network, None)
            raise OSError(str(error)) from error
