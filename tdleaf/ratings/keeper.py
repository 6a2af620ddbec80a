"""Keeps a run's ratings: freezes snapshots, makes rating jobs of them, and files the results."""

import dataclasses
import logging
import math
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tdleaf.errors import InputError
from tdleaf.matches.players import bundled
from tdleaf.nn.weights import Weights
from tdleaf.nn.weights_file import decode_weights, encode_weights
from tdleaf.ratings.bradley_terry import Estimate, Result
from tdleaf.ratings.health import symptoms
from tdleaf.ratings.jobs import RatingJob, RatingResult
from tdleaf.ratings.ratings import RATINGS_FILE, Ratings, as_default, landmarks
from tdleaf.ratings.snapshots import Rated, Snapshot, player_name, snapshot_path
from tdleaf.system.files import json_bytes, kept_updates, set_aside, write_whole

_log = logging.getLogger(__name__)
_YOUNG_UPDATES = 100  # until then, a network that started from nothing has good reason to say little
_FALL_ELO = 30
_MAX_SNAPSHOTS, _MIN_SNAPSHOTS_EACH = 400, 8
_RIVAL_REACH_ELO = 400  # games against a network that is further away tell little


def _is_the_bundled_network(weights: Weights) -> bool:
    """Its rating is known, so the rating and the gain of its fork must agree. A fork's copy has rounding errors."""
    known = bundled("default").weights
    assert known is not None
    return (weights.architecture, weights.shape) == (known.architecture, known.shape) and all(
        np.allclose(tensor, known.tensors[name], atol=1e-5) for name, tensor in weights.tensors.items()
    )


class RatingKeeper:
    """`player` is the run's name as a PLAYER, for messages."""

    def __init__(self, folder: Path, ratings: Ratings, player: str) -> None:
        self._folder = folder
        self._player = player
        self.ratings = ratings

    def _path(self, name: str) -> Path | None:
        paths = (self._folder / snapshot_path(name, folder) for folder in ("snapshots", "best"))
        return next((path for path in paths if path.exists()), None)

    def _whole_file(self, name: str) -> bytes | None:
        """The snapshot's weights file. One that is damaged is renamed, and rating goes on without it."""
        while path := self._path(name):
            data = path.read_bytes()
            try:
                decode_weights(data, f"The snapshot {name}")
                return data
            except InputError:
                _log.warning("The snapshot %s is damaged. Rating goes on without it.", self.name_of(name))
                set_aside(path, ".damaged")
        return None

    def name_of(self, snapshot: str) -> str:
        return player_name(self._player, snapshot)

    def _expected_rating(self, network: str) -> float:
        history, ratings = self.ratings.history(network), self.ratings
        return ratings.scale.rating(history[-1]).elo if history else landmarks(ratings.anchor)["material"]

    def _rivals(self, snapshot: Snapshot) -> list[str]:
        """The snapshot before, one of half the age, those from which gains are counted, and the strongest peer."""
        ratings, network, expected = self.ratings, snapshot.network, self._expected_rating(snapshot.network)
        updates = {name: ratings.snapshots[name].update for name in ratings.history(network) if self._path(name)}
        neighbours = [name for name, own in updates.items() if own < snapshot.update][-1:]
        neighbours += [name for name, own in updates.items() if own > snapshot.update][:1]
        others = [name for name, own in updates.items() if 2 * own <= snapshot.update][-1:]
        others += ratings.baselines(network).values()
        near = [
            name
            for name in others
            if name not in ratings.scale or abs(ratings.scale.rating(name).elo - expected) < _RIVAL_REACH_ELO
        ]
        peers = [name for other, name in ratings.newest().items() if other != network]
        rivals = [*near, *neighbours, *([ratings.strongest(peers)] if peers else [])]
        return [name for name in dict.fromkeys(rivals) if name != snapshot.name]

    def _frozen(self, snapshot: Snapshot, weights: Weights) -> bytes:
        """The snapshot's weights file, which is written if it is not there."""
        data = self._whole_file(snapshot.name) if snapshot.name in self.ratings.snapshots else None
        if data is None:
            data = encode_weights(weights)
            write_whole(self._folder / snapshot_path(snapshot.name), data)
        return data

    def add_baseline(self, snapshot: Snapshot, weights: Weights) -> None:
        """Keeps the network that a run began as, or is resumed from. Later snapshots play it, and so rate it."""
        self._frozen(snapshot, weights)
        old, resumed = self.ratings, {snapshot.network: snapshot.name} if snapshot.update else {}
        snapshots = {snapshot.name: snapshot} | old.snapshots
        estimates = old.estimates
        if old.anchor == "reference" and snapshot.name not in old.snapshots and _is_the_bundled_network(weights):
            estimates = [*estimates, as_default(snapshot.name)]
        resumed_from = old.resumed_from | resumed
        self._store(dataclasses.replace(old, snapshots=snapshots, resumed_from=resumed_from, estimates=estimates))

    def new_job(self, snapshot: Snapshot, weights: Weights, seconds: float, is_last: bool = False) -> RatingJob:
        files = {rival: self._whole_file(rival) for rival in self._rivals(snapshot)}
        return RatingJob(
            seed=secrets.randbits(62),
            snapshot=snapshot,
            weights=self._frozen(snapshot, weights),
            rivals={name: data for name, data in files.items() if data},
            seconds=seconds,
            is_last=is_last,
            expected_rating=self._expected_rating(snapshot.network),
        )

    def file(self, result: RatingResult) -> bool:
        """False if the result has come before, or is of updates that have been lost since."""
        snapshot, name, old = result.snapshot, result.snapshot.name, self.ratings
        if any(earlier.trial == result.seed for earlier in old.results) or not self._path(name):
            return False
        if earlier := old.snapshots.get(name):
            suites, engines = earlier.suites | snapshot.suites, earlier.engines | snapshot.engines
            estimates = {each.name: getattr(earlier, each.name) for each in dataclasses.fields(Rated)}
            snapshot = dataclasses.replace(snapshot, suites=suites, engines=engines, **estimates)
        games = [Result(name, rival, pairs, result.seed) for rival, pairs in result.pairs.items()]
        ratings = dataclasses.replace(old, snapshots=old.snapshots | {name: snapshot}, results=old.results + games)
        self._store(self._with_best(self._thinned(ratings, snapshot.network), snapshot.network))
        self._thin_files(snapshot.network)
        return name in self.ratings.scale

    def _with_best(self, ratings: Ratings, network: str) -> Ratings:
        """Learning mostly goes forward, so the best is the newest that no other is clearly stronger than."""
        kept = [name for name in ratings.history(network) if self._path(name)]
        for name in reversed(kept):
            if not any(ratings.scale.is_clearly_weaker(name, than) for than in kept) and (
                data := self._whole_file(name)
            ):
                if not (apart := self._folder / snapshot_path(name, "best")).exists():
                    write_whole(apart, data)
                return dataclasses.replace(ratings, best=ratings.best | {network: name})
        return ratings

    def _thinned(self, ratings: Ratings, network: str) -> Ratings:
        """Bounds the file. Where snapshots lie closest together, one goes, and its games with it.

        Each player that it has met is tied to the snapshot before it by an estimate, so that the scale stays whole.
        """
        history = sorted(
            (own for own in ratings.snapshots.values() if own.network == network), key=lambda own: own.update
        )
        spare = [at for at in range(1, len(history) - 1) if not self._path(history[at].name)]
        if not spare or len(history) <= max(_MAX_SNAPSHOTS // max(len(ratings.best), 1), _MIN_SNAPSHOTS_EACH):
            return ratings
        at = min(
            spare, key=lambda at: (history[at + 1].update - history[at - 1].update) / math.sqrt(history[at].update)
        )
        gone, heir = history[at].name, history[at - 1].name
        evidence: list[Result | Estimate] = [*ratings.results, *ratings.estimates]
        met = {name for each in evidence if gone in (each.first, each.second) for name in (each.first, each.second)}
        links = {frozenset((each.first, each.second)) for each in evidence}
        unlinked = [name for name in sorted(met - {gone, heir}) if {name, heir} not in links and heir in ratings.scale]
        return dataclasses.replace(
            ratings,
            snapshots={name: own for name, own in ratings.snapshots.items() if name != gone},
            results=[each for each in ratings.results if gone not in (each.first, each.second)],
            estimates=[each for each in ratings.estimates if gone not in (each.first, each.second)]
            + [Estimate(name, heir, ratings.scale.lead(name, heir)) for name in unlinked],
        )

    def _store(self, ratings: Ratings) -> None:
        write_whole(self._folder / RATINGS_FILE, json_bytes(dataclasses.asdict(ratings)))
        self.ratings = ratings

    def _thin_files(self, network: str) -> None:
        updates = {name: own.update for name, own in self.ratings.snapshots.items() if own.network == network}
        kept = kept_updates(sorted(update for name, update in updates.items() if self._path(name)))
        for name, update in updates.items():
            if update not in kept and name not in self.ratings.baselines(network).values():
                (self._folder / snapshot_path(name)).unlink(missing_ok=True)
            if name != self.ratings.best.get(network):
                (self._folder / snapshot_path(name, "best")).unlink(missing_ok=True)

    def forget_after(self, reached: Mapping[str, int]) -> bool:
        """After a rollback to these updates, later snapshots are of another history. Returns whether any were rated.

        Their weights are renamed, as no checkpoint has them.
        """
        for path in [*self._folder.glob("snapshots/*.safetensors"), *self._folder.glob("best/*.safetensors")]:
            network, _, update = path.stem.rpartition("-")
            if update.isdecimal() and int(update) > reached.get(network, int(update)):
                set_aside(path, ".lost")
        old = self.ratings
        lost = {name for name, own in old.snapshots.items() if own.update > reached.get(own.network, own.update)}
        if lost:
            ratings = dataclasses.replace(
                old,
                snapshots={name: own for name, own in old.snapshots.items() if name not in lost},
                results=[result for result in old.results if not {result.first, result.second} & lost],
                best={network: name for network, name in old.best.items() if name not in lost},
                resumed_from={network: name for network, name in old.resumed_from.items() if name not in lost},
                estimates=[each for each in old.estimates if not {each.first, each.second} & lost],
            )
            for network in reached:
                ratings = self._with_best(ratings, network)
            self._store(ratings)
        return bool(lost)

    def troubles(self, name: str, checkpoints: Sequence[int] = ()) -> dict[str, str]:
        """Warnings about a rated snapshot, by kind."""
        ratings = self.ratings
        snapshot = ratings.snapshots[name]
        unwell = symptoms(snapshot) if snapshot.update > _YOUNG_UPDATES else {}
        found = {kind: f"{symptom}. A lower learning_rate may help" for kind, symptom in unwell.items()}
        if earlier := [
            each for each in ratings.history(snapshot.network) if ratings.snapshots[each].update < snapshot.update
        ]:
            peak = ratings.strongest(earlier)
            lead = ratings.scale.lead(name, peak)
            if lead.elo_high < -_FALL_ELO:
                at_the_peak = ratings.snapshots[peak].update * len(ratings.newest())  # checkpoints count all networks
                way_back = max((update for update in checkpoints if update <= at_the_peak), default=0)
                found["fall"] = (
                    f"its rating has fallen {-lead.elo:.0f} Elo below {self.name_of(peak)}. To go back, stop the run, "
                    f"and resume it with --roll_back {way_back}, perhaps with a lower learning_rate"
                )
        return {kind: f"{self.name_of(name)}: {trouble}." for kind, trouble in found.items()}
