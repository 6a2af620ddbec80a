"""Writes down what happens in a run, as metrics and for TensorBoard. A full disk never stops training."""

import contextlib
import logging
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tdleaf.cluster.ps.hooks import Summaries
from tdleaf.evaluation.rater import Rater
from tdleaf.runs.metrics import MetricsWriter
from tdleaf.system.console import elo_text

_log = logging.getLogger(__name__)
_REPEAT_SECONDS = 60


class RunLog:
    def __init__(self, folder: Path) -> None:
        self._folder, self._metrics, self._summaries = folder, MetricsWriter(folder), Summaries(folder)
        self._warned: dict[str, float] = {}

    @contextlib.contextmanager
    def writing(self, what: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            reason = error.strerror or error
            self.warn(what, f"Cannot write {what} to {self._folder}: {reason}. Training goes on; free some space.")

    def warn(self, topic: str, text: str) -> None:
        """At most once a minute on each topic."""
        if time.monotonic() - self._warned.get(topic, -_REPEAT_SECONDS) >= _REPEAT_SECONDS:
            self._warned[topic] = time.monotonic()
            _log.warning("%s", text)
            with contextlib.suppress(OSError):
                self._metrics.write("warning", text=text)

    def note(self, kind: str, **fields: Any) -> None:
        with self.writing("metrics"):
            self._metrics.write(kind, **fields)

    def plot(self, network: str, update: int, scalars: Mapping[str, Any]) -> None:
        with self.writing("summaries"):
            self._summaries.write(network, update, scalars)

    def rating(self, rater: Rater, result: Mapping[str, Any]) -> None:
        """Files a trial's result, and tells of it."""
        with self.writing("ratings"):
            if not rater.file(result):
                return
            name = result["subject"]
            rated, games = rater.ratings.describe(name), 2 * sum(map(sum, result["pairs"].values()))
            self.note("rating", snapshot=name, games=games, **rated)
            scalars = {f"rating/{key}": rated.get(key) for key in ("elo", "elo_low", "elo_high", "true_error")}
            scalars |= {f"health/{key}": rated[key] for key in ("value_spread", "dead_share", "saturated_share")}
            suites = rated.get("suites", {})
            self.plot(
                rated["network"], rated["update"], scalars | {f"suite/{at}": suites[at]["points"] for at in suites}
            )
            earlier = rater.ratings.half_as_old(name)
            more = [f"{elo_text(rater.ratings.ladder.rating(name, earlier), '')} over {earlier}"] if earlier else []
            more += [f"{suite} {score['points']:,} of {score['max_points']:,}" for suite, score in suites.items()]
            more += [f"true error {rated['true_error']:.3f}"] if "true_error" in rated else []
            _log.info("Rated %s: %s.", name, ", ".join([f"{elo_text(rated)} over material", *more]))
            for kind, text in rater.troubles(name).items():
                self.warn(f"{rated['network']} {kind}", text)
