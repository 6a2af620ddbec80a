"""`doctor`: checks this install, or each step of joining a chief."""

import contextlib
import importlib.util
import platform
import shutil
from collections.abc import Callable
from functools import partial

import chess

from tdleaf.cli.common import token_of
from tdleaf.cli.flags import Call
from tdleaf.cluster.gate.client import GateClient
from tdleaf.cluster.gate.sockets import Address
from tdleaf.cluster.gate.tokens import own_token
from tdleaf.cluster.ps.environment import load_tensorflow
from tdleaf.engine.cache import cache_folder
from tdleaf.errors import Error, InputError
from tdleaf.gpu.requirements import count_cards, usable_card
from tdleaf.host.isolation import Isolation, isolate
from tdleaf.host.supervisor import Child, Supervisor
from tdleaf.matches.players import bundled
from tdleaf.search.outside_engine import EngineCommand
from tdleaf.search.searcher import Limit
from tdleaf.system.console import print_lines
from tdleaf.system.processes import usable_cores
from tdleaf.version import __version__

_MATE_IN_ONE = "k7/8/1K6/8/8/8/8/7R w - - 0 1"


def check_loopback(isolation: Isolation) -> None:
    load_tensorflow()
    from tdleaf.cluster.ps.server import check_server, serve

    ports, fronts, (port,) = isolation.ps_ports(1)
    with Supervisor() as supervisor, supervisor.interruptible():
        supervisor.start(Child("ps 0", partial(serve, ports, 0, fronts), isolation.enter))
        supervisor.start(Child("check", partial(check_server, port), isolation.enter, ends_host=True))
        while (status := supervisor.poll()) is None:
            pass
    if status:
        raise Error("A ps cannot be reached over loopback here, so training would fail. The reason is above.")


def _passed(step: str) -> None:
    print_lines([f"ok      {step}"])


def _check_engine() -> None:
    result = bundled("default").searcher().search(chess.Board(_MATE_IN_ONE), Limit(depth=4))
    if result.mate != 1:
        raise Error(f"The engine misses a mate in one. Delete {cache_folder()}, and try again.")
    _passed(f"the engine and the bundled network work; compiled code is in {cache_folder()}")


def _check_training() -> None:
    if not importlib.util.find_spec("tensorflow"):
        return _passed("this is a light install: it plays and volunteers, and `make install` lets it train too")
    with isolate() as isolation:
        check_loopback(isolation)
    _passed("a TensorFlow ps answers another process over loopback")
    _passed(isolation.summary)


def _report_cards() -> None:
    """A card is optional, so one that cannot be used is no failure."""
    try:
        count = count_cards()
    except InputError as error:
        if shutil.which("nvidia-smi") or importlib.util.find_spec("cupy"):
            print_lines([f"note    {error}"])
        return
    for index in range(count):
        try:
            card = usable_card(index)
            free = f"{card.free_bytes / 2**30:.1f} GB free"
            _passed(f"card {index} is an {card.name}, with {free}; to train on it, add --gpus {index + 1}")
        except Error as error:
            print_lines([f"note    {error}"])


def _check_joining(gate: GateClient) -> None:
    reply = gate.ask()
    if reply.finished:
        raise Error(f"The run {reply.run.name} has ended. Start its chief again.")
    state = "takes workers" if reply.progress else "is starting"
    _passed(f"the run {reply.run.name} plays {reply.run.config.game}, and {state}")


def run(call: Call) -> None:
    if call.arguments:
        _check_joining(GateClient(Address.parse(call.arguments[0]), token_of(call) or own_token(), _passed))
        return
    _passed(f"tdleaf {__version__}, Python {platform.python_version()}, {usable_cores()} usable cores")
    with contextlib.suppress(InputError):
        _passed(f"Stockfish, which is optional, is at {EngineCommand.parse('stockfish').arguments[0]}")
    failures = []
    checks: list[Callable[[], None]] = [_check_engine, _check_training, _report_cards]
    for check in checks:
        try:
            check()
        except Error as error:
            failures.append(str(error))
        except (ImportError, OSError) as error:
            failures.append(f"{error}. Install tdleaf again, in a new virtual environment.")
    if failures:
        raise Error("\n".join(failures))
