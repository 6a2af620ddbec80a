"""`status`: of a run, from its folder or its chief, or of all runs."""

import dataclasses
import logging
import time
from typing import Any

from tdleaf.agents.game_kinds import kind_of
from tdleaf.cli.common import is_address, print_json, token_of
from tdleaf.cli.flags import Call
from tdleaf.cluster.gate.client import GateClient
from tdleaf.cluster.gate.sockets import Address
from tdleaf.cluster.gate.tokens import own_token
from tdleaf.errors import Error, InputError
from tdleaf.ratings.verdict import gain_lines, standing_lines
from tdleaf.runs.folder import DESCRIPTION_FILE, RunFolder
from tdleaf.runs.standing import RunStatus, stored_status
from tdleaf.runs.status import Figures
from tdleaf.system.console import print_lines, table
from tdleaf.system.waiting import Wait

_log = logging.getLogger(__name__)
_START_SECONDS = 120


def run(call: Call) -> None:
    if not call.arguments:
        return _list_runs(call)
    target = call.arguments[0]
    if is_address(target, call["runs_dir"]):
        found = _ask(GateClient(Address.parse(target), token_of(call) or own_token()))
    else:
        found = stored_status(RunFolder.find(target, call["runs_dir"]))
    return print_json(found.as_json()) if call["json"] else print_lines(status_lines(found))


def _ask(gate: GateClient) -> RunStatus:
    wait = Wait(f"the chief at {gate.address} to start", _START_SECONDS)
    while not (reply := gate.ask()).progress:
        if wait.is_over():
            raise Error(f"{wait.failure()} See its log.")
        time.sleep(0.3)
    return RunStatus(run=reply.run.name, game=reply.run.config.game, live=not reply.finished, status=reply.progress)


def _rating(figures: Figures, game: str) -> str:
    return figures.rating_text(kind_of(game).anchor)


def _state(found: RunStatus) -> str:
    return "training" if found.live else "stopped"


def _list_runs(call: Call) -> None:
    runs_dir, listed = call["runs_dir"] or ".", []
    for name in RunFolder(runs_dir).children(""):
        folder = RunFolder(f"{runs_dir.rstrip('/')}/{name}")
        try:
            if folder.exists(DESCRIPTION_FILE):
                listed.append(stored_status(folder))
        except (InputError, OSError) as error:
            _log.warning("Passing over %s. %s", name, error)
    if call["json"]:
        print_json({"runs": [found.as_json() for found in listed]})
    elif listed:
        print_lines(table(["run", "game", "state", "trained for", "positions", "rating"], [*map(_run_row, listed)]))
    else:
        print_lines([f"There are no runs in {runs_dir}. Train one with `tdleaf train RUN`, or give --runs_dir."])


def _run_row(found: RunStatus) -> list[Any]:
    return [
        found.run,
        found.game,
        _state(found),
        found.status.effort_text,
        found.status.positions,
        _rating(found.status, found.game),
    ]


def status_lines(found: RunStatus) -> list[str]:
    status = found.status
    rated_at = f", at update {status.rated_update:,}" if status.rated_update not in (None, status.updates) else ""
    lines = [
        f"{found.run}: {_rating(status, found.game)}{rated_at if len(status.networks) == 1 else ''}",
        f"{found.game}, {_state(found)}, {status.effort_text}",
        *gain_lines(status),
        *standing_lines(status, found.game),
        *([f"The replay buffer is refilling: {status.refill_text}."] if status.buffer_fill < 1 else []),
        *(f"Against {name}: {score.text()}" for name, score in status.engines.items()),
        "",
    ]
    rows = [
        [
            found.run if own.name == "main" else f"{found.run}@{own.name}",
            own.updates,
            own.episodes,
            own.positions,
            own.td_error,
            sum(dataclasses.astuple(own.refused)),
            _rating(own, found.game),
        ]
        for own in status.networks
    ]
    lines += table(["network", "updates", "episodes", "positions", "TD error", "refused", "rating"], rows)
    if status.queue:
        counts = [f"{count:,} {name.replace('_', ' ')}" for name, count in dataclasses.asdict(status.queue).items()]
        lines += ["", f"Episodes: {', '.join(counts)}"]
    if status.volunteers:
        credits = [
            (name, positions, f"{status.share_of(positions):.1%}") for name, positions in status.volunteers.items()
        ]
        lines += ["", *table(["volunteer", "positions", "of the run"], credits)]
    if status.hosts:
        columns = ["host", "workers", "trainers", "testers", "positions/s", "staleness", "last contact (s)"]
        lines += ["", *table(columns, [dataclasses.astuple(host) for host in status.hosts])]
    return lines
