"""Writes a synthetic month of metrics, checkpoints and ratings through the real writers, and shows what it costs."""

import argparse
import dataclasses
import resource
import subprocess
import tempfile
import time
from pathlib import Path

from common import TDLEAF

from tdleaf.agents.schedule import for_new_run
from tdleaf.config.settings import Config
from tdleaf.ratings.jobs import RatingResult
from tdleaf.ratings.keeper import RatingKeeper
from tdleaf.ratings.ratings import Ratings
from tdleaf.ratings.snapshots import RatedSnapshot, Snapshot
from tdleaf.runs.checkpoints import RunState, random_checkpoint, write_checkpoint
from tdleaf.runs.counters import Counters
from tdleaf.runs.description import Description, write_description
from tdleaf.runs.metrics import MetricsWriter
from tdleaf.runs.status import HostStatus, describe

DAYS_SHOWN = (1, 7, 30)
HOSTS = [
    HostStatus(
        host=name, workers=8, trainers=0, testers=0, positions_per_second=9000, staleness=1, last_contact_seconds=0
    )
    for name in ("first", "second", "third")
]


def show_cost(folder: Path, day: int) -> None:
    started = time.monotonic()
    subprocess.run([*TDLEAF, "status", folder], check=True, stdout=subprocess.DEVNULL)
    opened = time.monotonic()
    subprocess.run([*TDLEAF, "report", folder], check=True, stdout=subprocess.DEVNULL)
    megabytes = sum(path.stat().st_size for path in folder.rglob("*")) / 1e6
    print(
        f"Day {day}: {megabytes:.0f} MB on disk; status takes {opened - started:.1f} s and report "
        f"{time.monotonic() - opened:.1f} s; the writer's peak memory is "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB",
        flush=True,
    )


def live_a_month(folder: Path) -> None:
    config = for_new_run(Config(hidden=256))
    write_description(folder, Description(id="month", settings=dataclasses.asdict(config)))
    first, metrics = random_checkpoint(config), MetricsWriter(folder)
    keeper = RatingKeeper(folder, Ratings(anchor="reference"), "month")
    for minute in range(1, DAYS_SHOWN[-1] * 24 * 60 + 1):
        counters = Counters(updates=600 * minute, positions=10**6 * minute, cpu_us=24 * 60 * 10**6 * minute)
        status = dataclasses.replace(describe({"main": counters}, {}), hosts=HOSTS)
        metrics.write("progress", status.as_json() | {"time": 60.0 * minute})
        if minute % 30 == 0:  # each of the real checkpoints between these would be thinned away at once
            write_checkpoint(folder, dataclasses.replace(first, state=RunState(counters={"main": counters})))
            snapshot = Snapshot(
                network="main",
                update=counters.updates,
                positions=counters.positions,
                core_seconds=counters.cpu_us / 1e6,
            )
            job = keeper.new_job(snapshot, first.weights["main"], 0)
            pairs = dict.fromkeys([*job.rivals, "reference"], (20, 60, 100, 60, 20))
            keeper.file(RatingResult(seed=job.seed, snapshot=snapshot, pairs=pairs))
            rated = RatedSnapshot(**vars(keeper.ratings.fitted(snapshot.name)), snapshot=snapshot.name, games=600)
            metrics.write("rating", dataclasses.asdict(rated) | {"time": 60.0 * minute})
        if minute / (24 * 60) in DAYS_SHOWN:
            show_cost(folder, minute // (24 * 60))


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        live_a_month(Path(scratch))


if __name__ == "__main__":
    main()
