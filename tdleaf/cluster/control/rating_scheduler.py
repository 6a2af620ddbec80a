"""The chief's side of testing: when to rate which network, and when one should copy another."""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tdleaf.cluster.control.checkpointing import new_generation, slot_feeds
from tdleaf.cluster.control.run_log import RunLog
from tdleaf.cluster.protocol import Counters, network_configs
from tdleaf.cluster.ps.session import Connection
from tdleaf.evaluation.population import model_for, perturbed
from tdleaf.evaluation.rater import Rater
from tdleaf.runs.checkpoints import Checkpoint

_log = logging.getLogger(__name__)
_RATINGS_PER_START = 16
_MIN_TRIAL_SECONDS, _MAX_TRIAL_SECONDS, _MAX_LAST_TRIALS_SECONDS = 0.2, 120, 12
_MAX_GAP_SECONDS = 3600
_GRACE_SECONDS = 30


class RatingScheduler:
    """`duty` is the share of a core that the chief's own tester may use. `freeze` takes a snapshot of the ps."""

    def __init__(self, folder: Path, journal: RunLog, duty: float, freeze: Callable[[], Checkpoint]) -> None:
        self.rater, self._journal, self._duty, self._freeze = Rater(folder), journal, duty, freeze
        self._tickets: dict[str, bool] = {}  # of idle testers: whether each is for a tester on the chief's host
        self._served: set[str] = set()
        self._out: dict[str, float] = {}  # network -> when to stop expecting its trial's result
        self._set_at: dict[str, float] = {}

    def hear(self, reports: list[dict[str, Any]]) -> None:
        for report in reports:
            if (ticket := report.get("ticket")) and ticket not in self._served:
                self._tickets[ticket] = report["local"]
            if result := report.get("result"):
                self._out.pop(result["snapshot"]["network"], None)
                self._journal.rating(self.rater, result)

    def unrated(self, counters: dict[str, Counters]) -> list[str]:
        """The networks that have moved on since their last rating."""
        ratings = self.rater.ratings
        rated = {network: ratings.snapshots[name]["update"] for network, name in ratings.newest().items()}
        return [network for network, own in counters.items() if own["updates"] > rated.get(network, 0)]

    def set_trials(
        self, connection: Connection, counters: dict[str, Counters], elapsed: float, progress: float
    ) -> None:
        """Early ratings are quick and close together. At a `progress` of 1, every network gets its last."""
        now, last = time.monotonic(), progress >= 1
        gap = min(elapsed / max(progress, 1e-6) / _RATINGS_PER_START, max(elapsed / 2, 3), _MAX_GAP_SECONDS)
        free = [network for network in self.unrated(counters) if self._out.get(network, 0) < now]
        due = [network for network in free if last or now - self._set_at.get(network, now - elapsed) >= gap]
        for network in sorted(due, key=lambda network: self._set_at.get(network, 0))[: len(self._tickets)]:
            ticket, local = self._tickets.popitem()
            self._served.add(ticket)
            seconds = gap * (self._duty if local or last else 0.8)
            seconds = min(2 * seconds, _MAX_LAST_TRIALS_SECONDS) if last else seconds
            seconds = min(max(seconds / len(counters), _MIN_TRIAL_SECONDS), _MAX_TRIAL_SECONDS)
            self._set_at[network], self._out[network] = now, now + 2 * seconds + _GRACE_SECONDS
            with self._journal.writing("a snapshot"):
                frozen = self._freeze()
                trial = self.rater.new_trial(network, frozen.weights[network], frozen.counters[network], seconds)
                connection.run(connection.chief.offer_trial, {connection.chief.trial: trial.encode()})

    def tune(self, connection: Connection, counters: dict[str, Counters], tuned: dict[str, dict[str, Any]]) -> None:
        """Overwrites one clearly weaker network, if there is one, and puts its new settings in `tuned`."""
        config, names = connection.plan.config, list(counters)
        copies = {network: own["copies"] for network, own in counters.items()}
        for index, network in enumerate(names):
            if model := model_for(network, self.rater.ratings, copies):
                feeds = slot_feeds(connection, index, self._freeze().slots[model])
                settings = network_configs(config, tuned)[names.index(model)]
                generator = np.random.default_rng([config.seed, index, counters[network]["updates"]])
                tuned[network] = perturbed(settings, counters[model]["positions"], generator)
                connection.run(
                    connection.chief.overwrite[index], feeds | {connection.chief.generation: new_generation()}
                )
                updates = {"update": counters[network]["updates"], "model_update": counters[model]["updates"]}
                self._journal.note("copy", network=network, model=model, **updates, settings=tuned[network])
                changes = ", ".join(f"{key} {value:.3g}" for key, value in tuned[network].items())
                return _log.info("%s copies %s, and tries %s.", network, model, changes)
