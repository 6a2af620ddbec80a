"""`train`, `chief` and the classic chief: the same cluster, with no gate, a token, or a list of addresses."""

import dataclasses
import logging
import shlex
import socket
from typing import Any

from tdleaf.cli.common import settings_of, token_of
from tdleaf.cli.flags import Call
from tdleaf.cluster.gate import sockets
from tdleaf.cluster.gate.server import GateConfig
from tdleaf.cluster.gate.tokens import run_token
from tdleaf.config.settings import Launch
from tdleaf.envs.game import BUILT_IN
from tdleaf.errors import Error, InputError
from tdleaf.evaluation.ratings import Ratings, snapshot_path
from tdleaf.host import launch as hosts
from tdleaf.host.open_run import OpenRun, mirroring, open_run
from tdleaf.runs.checkpoints import newest_checkpoint
from tdleaf.runs.folder import RunFolder
from tdleaf.system.console import counted, elo_text, print_lines

_log = logging.getLogger(__name__)


def train(call: Call) -> int:
    return _lead(call, None)


def chief(call: Call) -> int:
    token = token_of(call)
    return _lead(call, GateConfig(sockets.listen_on(sockets.Address.parse(call["listen"])), token))


def classic(call: Call) -> int:
    hosts_named = [host for argument in call.arguments[1:] for host in argument.split(",")]
    try:
        places = [place for host in hosts_named for place in sockets.Address.parse(host).resolve()]
    except Error as error:
        raise InputError(str(error)) from error
    listed = frozenset(sockets.plain_ip(place[4][0]) for place in places)
    return _lead(
        call, GateConfig(sockets.listen_on(sockets.Address.parse(call.arguments[1])), listed=listed), testers=0
    )


def _lead(call: Call, door: GateConfig | None, **defaults: Any) -> int:
    learned, where = settings_of(call)
    launch = Launch(**defaults | where)
    with open_run(call.arguments[0], learned, launch, listens=door is not None) as opened:
        if door and not door.listed:
            door = dataclasses.replace(door, token=run_token(opened.folder, door.token))
            _invite(opened, door.listener, None if "token" not in call.given and token_of(call) else door.token)
        elif door:
            _log.info("Letting in %s on port %d.", ", ".join(sorted(door.listed)), door.listener.getsockname()[1])
        _log.info(
            "Training %s in %s, with %s here.", opened.config.game, opened.run.place, counted(opened.workers, "worker")
        )
        with mirroring(opened.run, opened.folder, launch.wait_seconds) as supervisor:
            if status := hosts.lead(opened, supervisor, door):
                return status
            has_report = _write_report(opened)
        print_lines(_farewell(opened, has_report))
    return 0


def _game_flag(opened: OpenRun) -> list[str]:
    return [] if opened.config.game in BUILT_IN else ["--game", opened.config.game]


def _invite(opened: OpenRun, listener: socket.socket, token: str | None) -> None:
    """A token from the environment is a scheduler's secret, and stays out of its logs."""
    first, *others = sockets.own_addresses(sockets.Address(*listener.getsockname()[:2]))
    _log.info("To add a machine, run this on it%s:", "" if token else ", with the same TDLEAF_TOKEN")
    print_lines(
        [shlex.join(["tdleaf", "worker", str(first), *(["--token", token] if token else []), *_game_flag(opened)])]
    )
    if others:
        _log.info("This machine is also at %s.", ", ".join(map(str, others)))


def _write_report(opened: OpenRun) -> bool:
    from tdleaf.report.page import REPORT_FILE, write_report

    try:
        write_report([RunFolder(str(opened.folder))], opened.folder / REPORT_FILE, opened.config.game)
    except (Error, OSError) as error:
        _log.warning("The run is saved, but its report is not: %s", error)
        return False
    return True


def _farewell(opened: OpenRun, has_report: bool) -> list[str]:
    local, place = RunFolder(str(opened.folder)), opened.run.place
    checkpoint, ratings = newest_checkpoint(local), Ratings.of(local)
    assert checkpoint is not None
    updates, positions = checkpoint.total("updates"), checkpoint.total("positions")
    hours = checkpoint.total("cpu_us") / 3.6e9
    lines = [f"{opened.run.name}: {updates:,} updates from {positions:,} positions, in {hours:.2f} core-hours."]
    lines.append(f"Latest network: {place}/checkpoints/{updates}")
    if ratings.best:
        rated = ratings.describe(best := ratings.strongest(list(ratings.best.values())))
        lines.append(f"Best network:   {place}/{snapshot_path(best, 'best')}, {elo_text(rated)} over material")
    if has_report:
        lines.append(f"Report:         {place}/report.html")
    player = opened.run.name if opened.launch.runs_dir == Launch.runs_dir else place
    lines.append(f"Play it:        {shlex.join(['tdleaf', 'play', player])}")
    if opened.config.game == "chess":
        lines.append(f"In a chess GUI: {shlex.join(['tdleaf-uci', place if '://' in place else opened.run.root])}")
    return lines
