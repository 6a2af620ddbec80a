"""Child processes: how many fit, how they start, and how they end with their parent."""

import contextlib
import json
import logging
import math
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import psutil

from tdleaf.errors import Error
from tdleaf.system.console import start_logging

_log = logging.getLogger(__name__)
# A child's exit status. After the first two, a restart would not help; any other but 0 is worth one.
GAVE_UP, BAD_INPUT, RESTART = 71, 72, 75
# Forked children share their parent's TensorFlow and compiled code. Elsewhere forking is not safe.
CONTEXT: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")


def usable_cores(cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """The cores that CPU affinity allows, or fewer if this or an enclosing cgroup has a quota."""
    cores = float(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
    try:
        groups = [line.split(":", 2)[1:] for line in membership.read_text().splitlines()]
    except OSError:
        groups = []
    for controllers, path in groups:
        if controllers and "cpu" not in controllers.split(","):
            continue
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
                folder = cgroups / controllers / group
                quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                cores = min(cores, quota / period if quota > 0 else cores)
    return max(math.floor(cores + 0.5), 1)


def state_folder() -> Path:
    """For what this user's processes keep between commands, outside any run."""
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "tdleaf")


def raise_file_limit() -> None:
    """The gate and the ps hold a few connections for each worker of the fleet."""
    with contextlib.suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 1 << 16)), hard))


def kill_family(pid: int) -> None:
    """Kills a process and all that it has started."""
    with contextlib.suppress(psutil.Error):
        parent = psutil.Process(pid)
        for process in [*parent.children(recursive=True), parent]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


def leave(status: int) -> NoReturn:
    """Ends the process at once, from any thread, whatever the others are blocked in."""
    with contextlib.suppress(OSError, ValueError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)


def follow_parent(parent: int) -> None:
    """Makes a child end when its parent does, however that dies, and leave signals to the parent.

    Terminals and schedulers signal every process at once, and the ps must outlast the chief's last checkpoint.
    """

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.25)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def run_child(parent: int, title: str, body: Callable[[], None]) -> NoReturn:
    import setproctitle

    follow_parent(parent)
    setproctitle.setproctitle(title)  # this also takes the parent's --token off the command line
    start_logging()
    threading.excepthook = lambda failure: _crash(title, failure.exc_value)
    try:
        body()
    except Error as error:
        _log.error("%s", error)
        leave(BAD_INPUT if error.exit_status == 2 else GAVE_UP)
    except Exception as error:
        _crash(title, error)
    leave(0)


def _crash(title: str, error: BaseException | None) -> NoReturn:
    _log.error("%s failed.", title, exc_info=error)
    leave(RESTART)


def interrupt_on_sigterm() -> None:
    """Makes SIGTERM unwind as Ctrl-C does, so that outside engines are ended too."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def stop_on_signals(*numbers: int) -> threading.Event:
    stop = threading.Event()
    for number in numbers:
        # From a thread: the handler may interrupt a wait that holds the event's own lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set, daemon=True).start())
    return stop


class SharedState:
    """A JSON value in shared memory. It outlives any one child, and needs no disk. One process writes at a time."""

    def __init__(self, size: int = 1 << 20) -> None:
        self._memory = CONTEXT.RawArray("c", size)

    def post(self, value: Any) -> None:
        self._memory.value = json.dumps(value).encode()

    def read(self) -> Any:
        for _ in range(10):
            with contextlib.suppress(ValueError):  # caught in the middle of a write
                return json.loads(self._memory.value or "null")
            time.sleep(0.01)
        return None
