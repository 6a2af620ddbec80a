"""`train`: the cluster on one machine. `chief` is the same, with a gate."""

import logging
import math
import shlex
from collections.abc import Callable
from functools import partial
from typing import Any

from tdleaf.agents.game_kinds import kind_of
from tdleaf.agents.schedule import for_new_run
from tdleaf.cli.common import settings_of
from tdleaf.cli.flags import Call
from tdleaf.cluster.gate.server import GateConfig
from tdleaf.cluster.ps.environment import check_tensorflow
from tdleaf.cluster.start import Start
from tdleaf.config.settings import DEFAULT_GAME, Config, Launch, names_in_scope
from tdleaf.errors import Error
from tdleaf.gpu.requirements import check_cards
from tdleaf.host.claim import claim
from tdleaf.host.launch import lead
from tdleaf.host.roles import workers_text
from tdleaf.ratings.verdict import gain_lines, standing_lines
from tdleaf.report.live import keep_reporting, write_first_page
from tdleaf.report.page import write_report
from tdleaf.report.templates import REPORT_FILE
from tdleaf.runs.folder import RunFolder
from tdleaf.runs.forks import inherited_settings
from tdleaf.runs.standing import stored_status
from tdleaf.runs.status import Status
from tdleaf.system.console import counted, print_if_heard
from tdleaf.system.processes import interrupt_on_stop_signals, usable_cores

_log = logging.getLogger(__name__)


def run(call: Call) -> int:
    return train(call)


def train(call: Call, open_gate: Callable[[Start], GateConfig] | None = None, **defaults: Any) -> int:
    """`defaults` are for settings of `Launch`."""
    learned, where = settings_of(call)
    launch = Launch(**defaults | where)
    folder = RunFolder.named(call.arguments[0], launch.runs_dir)
    check_tensorflow()
    check_cards(launch.gpus)
    interrupt_on_stop_signals()
    with claim(folder) as claimed:
        start = Start.of(claimed.held, folder, learned, launch, listens=open_gate is not None)
        write_first_page(start.held)
        gate = open_gate(start) if open_gate else None
        _log.info("Training %s in %s, with %s here.", start.run.config.game, folder.place, workers_text(launch))
        _log.info("To watch it learn, open %s", start.held.place / REPORT_FILE)
        cores = max(min(start.workers, usable_cores()), 1)
        with claimed.supervised(launch.wait_seconds) as supervisor:
            if status := lead(
                start, supervisor, gate, partial(keep_reporting, start.held, start.run.config.game, cores)
            ):
                return status
            has_report = _write_report(start)
        print_if_heard(_farewell(start, folder, has_report))
    return 0


def _write_report(start: Start) -> bool:
    try:
        write_report([start.held.run], start.held.path / REPORT_FILE, start.run.config.game)
    except (Error, OSError) as error:
        _log.warning("The run is saved, but its report is not: %s", error)
        return False
    return True


def _verdict(start: Start, status: Status) -> list[str]:
    game, rate_it = start.run.config.game, shlex.join(["tdleaf", "tester", start.player])
    if not status.estimate():
        return [f"It is not rated yet. To rate it: {rate_it}"]
    lines = [f"Its rating is {status.rating_text(kind_of(game).anchor)}.", *gain_lines(status)]
    lines += standing_lines(status, game)
    lines += [f"Against {name}: {score.text()}" for name, score in status.engines.items()]
    if any(own.rated_update != own.updates for own in status.networks):
        lines.append(f"That rating is of update {status.rated_update}. To rate the latest network: {rate_it}")
    return lines


def _chosen_flags(config: Config) -> list[str]:
    """Of the settings that a fork of the run would inherit, those that the user chose, apart from the network's own."""
    usual = for_new_run(Config(architecture=config.architecture))
    left_out = {*names_in_scope("run"), "rule_args"} - {"optimizer"}
    flags = [
        f"--{name}={value}"
        for name, value in inherited_settings(config).items()
        if name not in left_out and value != getattr(usual, name)
    ]
    return flags + [f"--rule_args={name}={value}" for name, value in config.rule_args.items()]


def _way_to_grow(start: Start, where: list[str]) -> str | None:
    """The commands that make a long run of this one, if a run without a limit would get another network."""
    config, name = start.run.config, start.run.name
    if config.game != DEFAULT_GAME:
        return None
    long = for_new_run(Config(mode=config.mode), math.inf)
    width, fork = ["--hidden", str(long.hidden)], ["tdleaf", "train", f"{name}-long", *where, "--minutes", "inf"]
    if config.architecture != long.architecture:
        student = f"{name}-plain.safetensors"
        distil = ["tdleaf", "distil", start.player, student, *width]
        return f"{shlex.join(distil)} && {shlex.join([*fork, '--init_from', student, *_chosen_flags(config)])}"
    if (config.hidden or 0) < (long.hidden or 0):
        return shlex.join([*fork, "--init_from", start.player, *width])
    return None


def _farewell(start: Start, folder: RunFolder, has_report: bool) -> list[str]:
    status, launch = stored_status(start.held.run).status, start.launch
    where = [] if launch.runs_dir == Launch.runs_dir else ["--runs_dir", launch.runs_dir]
    where += ["--gpus", str(launch.gpus)] if launch.gpus else []
    minutes = max(round(status.core_seconds / 60 / max(start.workers + launch.gpus, 1)), 1)
    suggestions = {
        "Play it:": shlex.join(["tdleaf", "play", start.player]),
        "Train twice as long:": shlex.join(["tdleaf", "train", folder.name, *where, "--minutes", str(minutes)]),
    }
    if growth := _way_to_grow(start, where):
        suggestions["Grow it overnight:"] = growth
    if has_report:
        suggestions["Open the report:"] = f"{folder.place}/report.html"
    if start.run.config.game == DEFAULT_GAME:
        suggestions["Load it in a GUI:"] = shlex.join(["tdleaf-uci", folder.place if folder.is_remote else folder.root])
    trained = f"{counted(status.updates, 'update')} from {counted(status.positions, 'position')}"
    return [
        f"{folder.name}: {trained}, in {status.effort_text}.",
        *_verdict(start, status),
        "",
        *(f"{what:<21}{how}" for what, how in suggestions.items()),
    ]
