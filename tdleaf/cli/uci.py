"""`uci`. It imports as little as it can, so that the engine answers at once."""

from tdleaf.cli.flags import Call
from tdleaf.runs.folder import DESCRIPTION_FILE, RunFolder
from tdleaf.uci.engine import run_uci


def run(call: Call) -> None:
    player = call.arguments[0] if call.arguments else "default"
    if player == "bench" and not RunFolder.named(player, call["runs_dir"]).exists(DESCRIPTION_FILE):
        run_uci("default", call["runs_dir"], ["bench"])
    else:
        run_uci(player, call["runs_dir"])
