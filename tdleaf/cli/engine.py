"""`uci`, apart from the other commands so that it imports as little as it can."""

from tdleaf.cli.flags import Call
from tdleaf.uci.engine import run_uci


def uci(call: Call) -> None:
    run_uci((call.arguments or ["default"])[0], call["runs_dir"])
