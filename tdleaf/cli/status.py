"""`status`: from a run's folder, or from its chief."""

import time
from typing import Any

from tdleaf.cli.common import is_address, print_json, token_of
from tdleaf.cli.flags import Call
from tdleaf.cluster.gate.client import GateClient
from tdleaf.cluster.gate.sockets import Address
from tdleaf.errors import Error
from tdleaf.evaluation.run_status import stored_status
from tdleaf.runs.folder import RunFolder
from tdleaf.system.console import elo_text, print_lines, table
from tdleaf.system.waiting import Wait

_START_SECONDS = 120


def status(call: Call) -> None:
    target = call.arguments[0]
    if is_address(target, call["runs_dir"]):
        figures = _ask(GateClient(Address.parse(target), token_of(call)))
    else:
        figures = stored_status(RunFolder.find(target, call["runs_dir"]))
    print_json(figures) if call["json"] else print_lines(_lines(figures))


def show_run(run: RunFolder) -> None:
    print_lines(_lines(stored_status(run)))


def _ask(dialer: GateClient) -> dict[str, Any]:
    wait = Wait(f"the chief at {dialer.address} to start", _START_SECONDS)
    while not (reply := dialer.ask())["status"]:
        if wait.is_over():
            raise Error(f"{wait.failure()} See its log.")
        time.sleep(0.3)
    return {"run": reply["run"], "game": reply["settings"]["game"], "live": not reply["finished"]} | reply["status"]


def _lines(figures: dict[str, Any]) -> list[str]:
    def rating(own: dict[str, Any]) -> str:
        return "" if own["elo"] is None else elo_text(own, unit="")

    state = "training" if figures["live"] else "stopped"
    lines = [f"{figures['run']}: {figures['game']}, {state}, {figures['core_seconds'] / 3600:.2f} core-hours", ""]
    rows = [
        [
            own["name"],
            own["updates"],
            own["episodes"],
            own["positions"],
            own["td_error"],
            sum(own["refused"].values()),
            rating(own),
        ]
        for own in figures["networks"]
    ]
    lines += table(["network", "updates", "episodes", "positions", "TD error", "refused", "Elo over material"], rows)
    if queue := figures.get("queue"):
        lines += ["", "Episodes: " + ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in queue.items())]
    if hosts := figures.get("hosts"):
        columns = ["host", "workers", "trainers", "testers", "positions/s", "staleness", "last contact (s)"]
        lines += ["", *table(columns, [list(host.values()) for host in hosts])]
    return lines
