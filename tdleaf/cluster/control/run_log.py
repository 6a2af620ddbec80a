"""Writes down what happens in a run, as metrics and for TensorBoard. A full disk never stops training."""

import contextlib
import dataclasses
import logging
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tdleaf.agents.game_kinds import kind_of
from tdleaf.cluster.ps.hooks import Summaries
from tdleaf.config.settings import Config
from tdleaf.config.settings_file import settings_text
from tdleaf.ratings.jobs import RatingResult
from tdleaf.ratings.keeper import RatingKeeper
from tdleaf.ratings.snapshots import RatedSnapshot
from tdleaf.runs.checkpoints import Checkpoint, stored_updates
from tdleaf.runs.folder import RunFolder
from tdleaf.runs.metrics import MetricsWriter, WarningRecord
from tdleaf.runs.status import Status

_log = logging.getLogger(__name__)
_REPEAT_SECONDS = 60
# Event files cannot be thinned, so the run must grow by these factors from one point to the next.
_PLOT_SPACING, _HISTOGRAM_SPACING = 1.002, 1.05


class RunLog:
    def __init__(self, run: RunFolder, game: str) -> None:
        self.anchor = kind_of(game).anchor
        self._run = run
        self._place = run.place
        self._metrics = MetricsWriter(Path(run.root))
        self._summaries = Summaries(Path(run.root))
        self._warned_at: dict[str, float] = {}
        self._plotted_positions = self._histogram_positions = -1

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

    def _plot(self, network: str, positions: int, values: Mapping[str, Any]) -> None:
        with self.writing("summaries"):
            self._summaries.write(network, positions, values)

    def begin_at(self, checkpoint: Checkpoint, config: Config) -> None:
        """After the ps has been filled from the checkpoint."""
        self._plotted_positions = self._histogram_positions = -1
        for network, counters in checkpoint.state.counters.items():
            with self.writing("summaries"):
                self._summaries.forget_after(network, counters.positions)
            self._plot(network, counters.positions, {"settings": settings_text(dataclasses.asdict(config))})

    def plot_weights(self, checkpoint: Checkpoint) -> None:
        if (positions := checkpoint.state.total.positions) > _HISTOGRAM_SPACING * self._histogram_positions:
            self._histogram_positions = positions
            for network, weights in checkpoint.weights.items():
                tensors = {f"weights/{name}": tensor for name, tensor in weights.tensors.items() if tensor.size}
                self._plot(network, checkpoint.state.counters[network].positions, tensors)

    def record_progress(self, status: Status, learning_rates: Mapping[str, float]) -> None:
        self.record("progress", status.as_json())
        if status.positions <= _PLOT_SPACING * self._plotted_positions:
            return
        self._plotted_positions = status.positions
        for own in status.networks:
            learning = ("td_error", "loss", "gradient_norm", "episodes", "positions", "updates")
            scalars = {f"learning/{name}": getattr(own, name) for name in learning}
            scalars |= {f"cluster/{name}": getattr(status, name) for name in ("workers", "positions_per_second")}
            scalars |= {f"cluster/refused_{reason}": count for reason, count in vars(own.refused).items()}
            scalars |= {"learning/learning_rate": learning_rates[own.name], "cluster/staleness": own.staleness}
            self._plot(own.name, own.positions, scalars)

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
        self._plot(rated.network, rated.positions, scalars)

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
            if keeper.ratings.newest()[rated.network] == name:  # TensorBoard's steps must not run backwards
                self._plot_rating(rated)
            _log.info("Rated %s: %s.", keeper.name_of(name), self._rating_text(rated))
            for kind, text in keeper.troubles(name, stored_updates(self._run)).items():
                self.warn(f"{rated.network} {kind}", text)
