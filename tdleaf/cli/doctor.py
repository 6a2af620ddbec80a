"""`doctor`: checks this install, or each step of joining a chief."""

import contextlib
import functools
import platform
from collections.abc import Callable

import chess

from tdleaf.cli.common import token_of
from tdleaf.cli.flags import Call
from tdleaf.cluster.gate.client import GateClient
from tdleaf.cluster.gate.sockets import Address
from tdleaf.cluster.ps.environment import load_tensorflow
from tdleaf.engine.cache import cache_folder
from tdleaf.errors import Error, InputError
from tdleaf.evaluation.players import find_player
from tdleaf.search.outside_engine import EngineCommand
from tdleaf.search.searcher import Limit
from tdleaf.system.console import print_lines
from tdleaf.system.processes import usable_cores
from tdleaf.version import __version__

_MATE_IN_ONE = "k7/8/1K6/8/8/8/8/7R w - - 0 1"


def _passed(step: str) -> None:
    print_lines([f"ok      {step}"])


def _engine() -> str:
    result = find_player("default", "").searcher().search(chess.Board(_MATE_IN_ONE), Limit(depth=4))
    if result.mate != 1:
        raise Error(f"the engine misses a mate in one. Delete {cache_folder()}, and try again.")
    return f"the engine and the bundled network work; compiled code is in {cache_folder()}"


def _tensorflow() -> str:
    load_tensorflow()
    from tdleaf.cluster.ps.server import check_server

    return f"TensorFlow {check_server()} serves on loopback"


def _joining(dialer: GateClient) -> str:
    reply = dialer.ask()
    if reply["finished"]:
        raise Error(f"the run {reply['run']} has ended. Start its chief again.")
    state = "takes workers" if reply["status"] else "is starting"
    return f"the run {reply['run']} plays {reply['settings']['game']}, and {state}"


def doctor(call: Call) -> int:
    checks: list[Callable[[], str]] = [_engine, _tensorflow]
    if call.arguments:
        checks = [functools.partial(_joining, GateClient(Address.parse(call.arguments[0]), token_of(call), _passed))]
    else:
        _passed(f"tdleaf {__version__}, Python {platform.python_version()}, {usable_cores()} usable cores")
        with contextlib.suppress(InputError):
            _passed(f"Stockfish, which is optional, is at {EngineCommand.parse('stockfish').arguments[0]}")
    failures = []
    for check in checks:
        try:
            _passed(check())
        except Error as error:
            failures.append(str(error))
        except (ImportError, OSError) as error:
            failures.append(f"{error}. Install tdleaf again, in a new virtual environment.")
    if failures:
        raise Error("\n".join(failures))
    return 0
