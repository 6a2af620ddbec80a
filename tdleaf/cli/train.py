"""`train`: the cluster on one machine. `chief` is the same, with a gate."""

import logging
import shlex
from collections.abc import Callable
from typing import Any

from tdleaf.cli.common import settings_of
from tdleaf.cli.flags import Call
from tdleaf.cluster.gate.server import GateConfig
from tdleaf.cluster.ps.environment import check_cpu
from tdleaf.cluster.start import Start
from tdleaf.config.settings import Launch
from tdleaf.envs.defaults import defaults_of
from tdleaf.errors import Error
from tdleaf.host.claim import claim
from tdleaf.host.launch import lead
from tdleaf.ratings.ratings import read_ratings
from tdleaf.ratings.snapshots import scale_name, snapshot_path
from tdleaf.runs.checkpoints import Checkpoint, newest_checkpoint
from tdleaf.runs.folder import RunFolder
from tdleaf.runs.opening import open_run
from tdleaf.runs.players import names_a_run
from tdleaf.system.console import counted, print_if_heard
from tdleaf.system.processes import interrupt_on_stop_signals

_log = logging.getLogger(__name__)


def run(call: Call) -> int:
    return train(call)


def train(call: Call, open_gate: Callable[[Start], GateConfig] | None = None, **defaults: Any) -> int:
    """`defaults` are for settings of `Launch`."""
    learned, where = settings_of(call)
    launch = Launch(**defaults | where)
    folder = RunFolder.named(call.arguments[0], launch.runs_dir)
    check_cpu()
    interrupt_on_stop_signals()
    with claim(folder) as claimed:
        start = open_run(claimed, learned, launch, listens=open_gate is not None)
        gate = open_gate(start) if open_gate else None
        _log.info(
            "Training %s in %s, with %s here.", start.run.config.game, folder.place, counted(start.workers, "worker")
        )
        with claimed.supervised(launch.wait_seconds) as supervisor:
            if status := lead(start, supervisor, gate):
                return status
            has_report = _write_report(start)
        print_if_heard(_farewell(start, folder, has_report))
    return 0


def _write_report(start: Start) -> bool:
    from tdleaf.report.page import REPORT_FILE, write_report

    try:
        write_report([start.held.run], start.held.path / REPORT_FILE, start.run.config.game)
    except (Error, OSError) as error:
        _log.warning("The run is saved, but its report is not: %s", error)
        return False
    return True


def _rating_lines(start: Start, place: str, checkpoint: Checkpoint) -> list[str]:
    ratings = read_ratings(start.held.run)
    if not ratings.best:
        return []
    has_reference = defaults_of(start.run.config.game).is_compiled
    best = ratings.fitted(ratings.strongest(ratings.best.values()))
    figure = best.headline(has_reference)
    rating = f"{figure.text()} {scale_name(has_reference)}" if figure else "with too few games for a rating"
    lines = [f"Best network:   {place}/{snapshot_path(best.name, 'best')}, {rating}"]
    latest = f"{best.network}@{checkpoint.state.counters[best.network].updates}"
    if latest not in ratings.snapshots:
        lines.append(
            f"                It is older than the latest. To rate that: {shlex.join(['tdleaf', 'tester', place])}"
        )
    lines += [f"Against {name}: {score.text()}" for name, score in ratings.current()[best.network].engines.items()]
    return lines


def _farewell(start: Start, folder: RunFolder, has_report: bool) -> list[str]:
    checkpoint, place = newest_checkpoint(start.held.run), folder.place
    assert checkpoint is not None
    total = checkpoint.state.total
    lines = [
        f"{folder.name}: {total.updates:,} updates from {total.positions:,} positions, "
        f"in {total.core_hours:.2f} core-hours.",
        f"Latest network: {place}/checkpoints/{total.updates}",
        *_rating_lines(start, place, checkpoint),
    ]
    if has_report:
        lines.append(f"Report:         {place}/report.html")
    is_plain_name = start.launch.runs_dir == Launch.runs_dir and names_a_run(folder.name, Launch.runs_dir)
    lines.append(f"Play it:        {shlex.join(['tdleaf', 'play', folder.name if is_plain_name else place])}")
    if defaults_of(start.run.config.game).is_compiled:
        lines.append(f"In a chess GUI: {shlex.join(['tdleaf-uci', place if folder.is_remote else folder.root])}")
    return lines
