"""The command line: flags to settings, dispatch, and exit statuses. A command's code is imported only to run it."""

import importlib
import importlib.metadata
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from tdleaf.cli.commands import CLASSIC, COMMANDS, overview
from tdleaf.cli.flags import Command
from tdleaf.errors import Error, InputError, Stopped, explained, suggest
from tdleaf.system.console import start_logging
from tdleaf.version import __version__

_log = logging.getLogger(__name__)


def _run(command: Command, words: Sequence[str]) -> int:
    if {"-h", "-help", "--help"} & set(words):
        print(command.help())
        return 0
    call = command.parse(words)
    module, _, function = command.handler.partition(":")
    return getattr(importlib.import_module(f"tdleaf.cli.{module}"), function)(call) or 0


def _dispatch(words: Sequence[str]) -> int:
    name, *rest = words or ["--help"]
    if name == "help" and rest:
        name, rest = rest[0], ["--help"]
    if name == "--version":
        print(f"tdleaf {__version__}")
        return 0
    if name in ("help", "-h", "--help"):
        print(overview(), file=sys.stdout if words else sys.stderr)
        return 0 if words else 2
    if name not in COMMANDS:
        raise InputError(f"There is no command {name!r}. {suggest(name, COMMANDS)}")
    return _run(COMMANDS[name], rest)


def _check_python_chess() -> None:
    """Another program in the same environment, such as lichess-bot, may have installed an older version."""
    if (found := importlib.metadata.version("chess")).startswith(("0.", "1.")):
        raise Error(f"tdleaf needs python-chess 2, but this environment has {found}. Give tdleaf its own environment.")


def _exit_after(words: Sequence[str], command: Command | None = None) -> NoReturn:
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):  # there is a process for each core already
        os.environ.setdefault(name, "1")
    # Huge pages speed up the engine's table. Training has arrays that are mostly unused, and would take memory in full.
    if "uci" not in words[:1]:
        os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    start_logging()
    try:
        _check_python_chess()
        status = _run(command, words) if command else _dispatch(words)
        sys.stdout.flush()
    except Error as error:
        _log.error("%s", error)
        status = error.exit_status
    except Stopped:
        _log.info("Stopped.")
        status = 0
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        _log.error("Interrupted.")
        status = 1
    except BrokenPipeError:  # the reader has had enough
        os._exit(1)
    except OSError as error:
        _log.error("%s", explained(error))
        status = 1
    except ModuleNotFoundError as error:
        _log.error("This needs %s, which is not installed. Run `make install` or `pip install .`.", error.name)
        status = 1
    except MemoryError:
        _log.error("Out of memory. Close other programs, or ask for less.")
        status = 1
    sys.exit(status)


def main() -> NoReturn:
    _exit_after(sys.argv[1:])


def main_uci() -> NoReturn:
    _exit_after(["uci", *sys.argv[1:]])


def main_classic(role: str) -> NoReturn:
    _exit_after(sys.argv[1:], CLASSIC[role])
