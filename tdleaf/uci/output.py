"""What the engine says to its client, from any thread."""

import threading

from tdleaf.system.console import printable
from tdleaf.system.processes import leave

_writing = threading.Lock()


def say(*lines: str) -> None:
    with _writing:
        try:
            print("\n".join(lines), flush=True)
        except OSError:  # the client has gone
            leave(0)


def complain(text: object) -> None:
    say("info string " + printable(" ".join(str(text).split()))[:400])
