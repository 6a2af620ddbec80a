"""Keeps a run's ratings: freezes snapshots, makes rating jobs of them, and files the results."""

import dataclasses
import logging
import secrets
from collections.abc import Mapping
from pathlib import Path

from tdleaf.errors import InputError
from tdleaf.nn.weights import Weights
from tdleaf.nn.weights_file import decode_weights, encode_weights
from tdleaf.ratings import reference
from tdleaf.ratings.bradley_terry import Result
from tdleaf.ratings.health import symptoms
from tdleaf.ratings.jobs import RatingJob, RatingResult
from tdleaf.ratings.ratings import RATINGS_FILE, Ratings, read_ratings
from tdleaf.ratings.snapshots import Snapshot, snapshot_path
from tdleaf.runs.counters import Counters
from tdleaf.runs.folder import RunFolder
from tdleaf.system.files import json_bytes, kept_updates, set_aside, write_whole

_log = logging.getLogger(__name__)
_YOUNG_UPDATES = 100  # until then, a network that started from nothing has good reason to say little
_FALL_ELO = 30
_SNAPSHOTS_WITH_GAMES = 60  # over all networks; older ones are settled
_MAX_SNAPSHOTS = 300  # for each network


class RatingKeeper:
    def __init__(self, run: RunFolder) -> None:
        self._folder = Path(run.root)
        self.ratings = read_ratings(run)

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
                _log.warning("The snapshot %s is damaged. Rating goes on without it.", name)
                set_aside(path, ".damaged")
        return None

    def _rivals(self, network: str, update: int) -> list[str]:
        """The snapshot before, one of half the age so that errors do not pile up, and the strongest peer."""
        ratings = self.ratings
        updates = {name: ratings.snapshots[name].update for name in ratings.history(network) if self._path(name)}
        rivals = [name for name, own in updates.items() if own < update][-1:]
        rivals += [name for name, own in updates.items() if 2 * own <= update and own < update][-1:]
        rivals += [name for name, own in updates.items() if own > update][:1]
        if peers := [name for other, name in ratings.newest().items() if other != network]:
            rivals.append(ratings.strongest(peers))
        return rivals

    def new_job(
        self, network: str, weights: Weights, counters: Counters, seconds: float, is_last: bool = False
    ) -> RatingJob:
        snapshot = Snapshot(
            network=network,
            update=counters.updates,
            core_seconds=counters.cpu_us / 1e6,
            positions=counters.positions,
            copies=counters.copies,
        )
        own = self._whole_file(snapshot.name) if snapshot.name in self.ratings.snapshots else None
        if own is None:
            own = encode_weights(weights)
            write_whole(self._folder / snapshot_path(snapshot.name), own)
        files = {rival: self._whole_file(rival) for rival in self._rivals(network, counters.updates)}
        history = [self.ratings.snapshots[name].reference_pairs for name in self.ratings.history(network)]
        last_rating = reference.rating_of(history[-1]) if history else None
        job = RatingJob(
            seed=secrets.randbits(62),
            snapshot=snapshot,
            weights=own,
            rivals={name: data for name, data in files.items() if data},
            seconds=seconds,
            is_last=is_last,
            expected_rating=last_rating.elo if last_rating else 0,
        )
        return job

    def _with_rating(self, snapshot: Snapshot) -> Snapshot:
        """Adds the games of an earlier job on the same snapshot, and rates them all."""
        earlier = self.ratings.snapshots.get(snapshot.name, Snapshot(network="", update=0))
        pairs = dict(earlier.reference_pairs)
        for nodes, new in snapshot.reference_pairs.items():
            pairs[nodes] = [sum(counts) for counts in zip(new, pairs.get(nodes, [0] * 5), strict=True)]
        suites, engines = earlier.suites | snapshot.suites, earlier.engines | snapshot.engines
        snapshot = dataclasses.replace(snapshot, reference_pairs=pairs, suites=suites, engines=engines)
        if (rating := reference.rating_of(pairs)) and rating.is_telling:
            return dataclasses.replace(
                snapshot, rating=rating.elo, rating_low=rating.elo_low, rating_high=rating.elo_high
            )
        return snapshot

    def file(self, result: RatingResult) -> bool:
        """False if the result has come before, or is of updates that have been lost since."""
        name, old = result.snapshot.name, self.ratings
        if any(earlier.trial == result.seed for earlier in old.results) or not self._path(name):
            return False
        games = [Result(name, rival, pairs, result.seed) for rival, pairs in result.pairs.items()]
        ratings = Ratings(old.snapshots | {name: self._with_rating(result.snapshot)}, old.results + games, old.best)
        self._store(self._with_best(self._settled(ratings), result.snapshot.network))
        self._thin_files(result.snapshot.network)
        return True

    def _with_best(self, ratings: Ratings, network: str) -> Ratings:
        """Learning mostly goes forward, so the best is the newest that no other is clearly stronger than."""
        kept = [name for name in ratings.history(network) if self._path(name)]
        for name in reversed(kept):
            if not any(ratings.is_clearly_weaker(name, than) for than in kept) and (data := self._whole_file(name)):
                if not (apart := self._folder / snapshot_path(name, "best")).exists():
                    write_whole(apart, data)
                return dataclasses.replace(ratings, best=ratings.best | {network: name})
        return ratings

    def _settled(self, ratings: Ratings) -> Ratings:
        """Bounds the file: old snapshots keep their Elo and lose their games, and the oldest are thinned."""
        with_games = list(dict.fromkeys(result.first for result in ratings.results))
        old = set(with_games[: -max(_SNAPSHOTS_WITH_GAMES, 2 * len(ratings.best))]) - set(ratings.newest().values())
        snapshots = {name: ratings.fitted(name) if name in old else own for name, own in ratings.snapshots.items()}
        results = [result for result in ratings.results if result.first not in old]
        needed = {name for result in results for name in (result.first, result.second)}
        for network in ratings.best:
            history = ratings.history(network)
            if len(history) > _MAX_SNAPSHOTS:
                updates = [snapshots[name].update for name in history]
                gaps = {name: updates[at + 1] - updates[at - 1] for at, name in enumerate(history[1:-1], 1)}
                spare = (
                    name for name in sorted(gaps, key=gaps.__getitem__) if name not in needed and not self._path(name)
                )
                snapshots.pop(next(spare, ""), None)
        return Ratings(snapshots, results, ratings.best)

    def _store(self, ratings: Ratings) -> None:
        write_whole(self._folder / RATINGS_FILE, json_bytes(dataclasses.asdict(ratings)))
        self.ratings = ratings

    def _thin_files(self, network: str) -> None:
        updates = {name: self.ratings.snapshots[name].update for name in self.ratings.history(network)}
        kept = kept_updates([update for name, update in updates.items() if self._path(name)])
        for name, update in updates.items():
            if update not in kept:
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
            ratings = Ratings(
                {name: own for name, own in old.snapshots.items() if name not in lost},
                [result for result in old.results if not {result.first, result.second} & lost],
                {network: name for network, name in old.best.items() if name not in lost},
            )
            for network in reached:
                ratings = self._with_best(ratings, network)
            self._store(ratings)
        return bool(lost)

    def troubles(self, name: str) -> dict[str, str]:
        """Warnings about a rated snapshot, by kind."""
        ratings = self.ratings
        snapshot = ratings.snapshots[name]
        found = symptoms(snapshot) if snapshot.update > _YOUNG_UPDATES else {}
        if earlier := [
            each for each in ratings.history(snapshot.network) if ratings.snapshots[each].update < snapshot.update
        ]:
            peak = ratings.strongest(earlier)
            lead = ratings.scale.lead(name, peak)
            if lead.elo_high < -_FALL_ELO and ratings.is_clearly_weaker(name, peak):
                found["fall"] = f"its rating has fallen {-lead.elo:.0f} Elo below {peak}"
        return {kind: f"{name}: {trouble}. A lower learning_rate may help." for kind, trouble in found.items()}
