"""Writes down what happens in a run, as metrics and for TensorBoard. A full disk never stops training."""

import contextlib
import logging
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tdleaf.agents.game_kinds import kind_of
from tdleaf.cluster.ps.hooks import Summaries
from tdleaf.ratings.jobs import RatingResult
from tdleaf.ratings.keeper import RatingKeeper
from tdleaf.ratings.snapshots import RatedSnapshot
from tdleaf.runs.folder import RunFolder
from tdleaf.runs.metrics import MetricsWriter, WarningRecord
from tdleaf.runs.status import Status

_log = logging.getLogger(__name__)
_REPEAT_SECONDS = 60
_PLOT_SPACING = 1.002  # of updates: event files cannot be thinned, so they grow with the logarithm of the run


class RunLog:
    def __init__(self, run: RunFolder, game: str) -> None:
        self.anchor = kind_of(game).anchor
        self._place = run.place
        self._metrics = MetricsWriter(Path(run.root))
        self._summaries = Summaries(Path(run.root))
        self._warned_at: dict[str, float] = {}
        self._plotted_update = -1

    @contextlib.contextmanager
    def writing(self, what: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            reason = error.strerror or error
            self.warn(what, f"Cannot write {what} to {self._place}: {reason}. Training goes on; free some space.")

    def warn(self, topic: str, text: str) -> None:
        """At most once a minute on each topic."""
        if topic not in self._warned_at or time.monotonic() - self._warned_at[topic] >= _REPEAT_SECONDS:
            self._warned_at[topic] = time.monotonic()
            _log.warning("%s", text)
            with contextlib.suppress(OSError):
                self._metrics.write("warning", WarningRecord(text))

    def record(self, kind: str, fields: Any) -> None:
        with self.writing("metrics"):
            self._metrics.write(kind, fields)

    def _plot(self, network: str, update: int, scalars: Mapping[str, Any]) -> None:
        with self.writing("summaries"):
            self._summaries.write(network, update, scalars)

    def record_progress(self, status: Status) -> None:
        self.record("progress", status.as_json())
        if self._plotted_update <= status.updates <= _PLOT_SPACING * self._plotted_update:
            return
        self._plotted_update = status.updates
        for own in status.networks:
            scalars = {f"learning/{name}": getattr(own, name) for name in ("td_error", "loss", "episodes", "positions")}
            scalars |= {f"cluster/{name}": getattr(status, name) for name in ("workers", "positions_per_second")}
            scalars |= {f"cluster/refused_{reason}": count for reason, count in vars(own.refused).items()}
            self._plot(own.name, own.updates, scalars | {"cluster/staleness": own.staleness})

    def _plot_rating(self, rated: RatedSnapshot) -> None:
        # TensorBoard sorts its groups by name, with capitals first.
        scalars = {
            f"Elo_against_{self.anchor}/{name}": getattr(rated, name)
            for name in ("rating", "rating_low", "rating_high")
        }
        scalars |= {
            f"rating/{name}": getattr(rated, name) for name in ("elo", "elo_low", "elo_high", "gain", "true_error")
        }
        scalars |= {
            f"health/{name}": getattr(rated, name) for name in ("value_spread", "dead_share", "saturated_share")
        }
        scalars |= {f"suite/{name}": score.points for name, score in rated.suites.items()}
        for name, score in rated.engines.items():
            scalars[f"engines/{name} Elo"] = score.elo
            scalars[f"engines/{name} score"] = (score.wins + score.draws / 2) / (
                score.wins + score.draws + score.losses
            )
        self._plot(rated.network, rated.update, scalars)

    def _rating_text(self, rated: RatedSnapshot) -> str:
        parts = [rated.rating_text(self.anchor)]
        parts += [f"{name} {score.points:,} of {score.max_points:,}" for name, score in rated.suites.items()]
        parts += [f"{score.text()} against {name}" for name, score in rated.engines.items()]
        if rated.true_error is not None:
            parts.append(f"true error {rated.true_error:.3f}")
        return ", ".join(parts)

    def file_rating(self, keeper: RatingKeeper, result: RatingResult) -> None:
        """Files a job's result, and tells of it."""
        with self.writing("ratings"):
            if not keeper.file(result):
                return
            name = result.snapshot.name
            rated = RatedSnapshot(**vars(keeper.ratings.fitted(name)), snapshot=name, games=result.games)
            self.record("rating", rated)
            self._plot_rating(rated)
            _log.info("Rated %s: %s.", keeper.name_of(name), self._rating_text(rated))
            for kind, text in keeper.troubles(name).items():
                self.warn(f"{rated.network} {kind}", text)
