"""`trainer`."""

from tdleaf.cli.flags import Call
from tdleaf.cli.worker import join_by_token


def run(call: Call) -> int:
    return join_by_token("trainer", call)
