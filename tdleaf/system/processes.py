"""Child processes: how many fit, how they start, and how they end with their parent."""

import contextlib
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

import platformdirs

from tdleaf.errors import Error
from tdleaf.system.console import start_logging

_log = logging.getLogger(__name__)
# A child's exit status. After the first three, a restart would not help; any other but 0 is worth one.
GAVE_UP, BAD_INPUT, REJOIN, RESTART = 71, 72, 73, 75
_NICENESS = 10
MAX_PROCESSES = 56 if sys.platform == "win32" else 1024  # Windows waits on at most 63 handles, and a pool on 61
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT") if hasattr(signal, name)]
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
    return min(max(math.floor(cores + 0.5), 1), MAX_PROCESSES)


def state_folder() -> Path:
    """For what this user's processes keep between commands, outside any run."""
    return platformdirs.user_state_path("tdleaf")


def raise_file_limit() -> None:
    """The gate and the ps hold a few connections for each worker of the fleet."""
    with contextlib.suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 1 << 16)), hard))


def lower_priority() -> None:
    """Lets the machine's other programs come first. Children inherit this."""
    import psutil

    own = psutil.Process()
    own.nice(getattr(psutil, "IDLE_PRIORITY_CLASS", None) or max(own.nice(), _NICENESS))


def kill_family(pid: int) -> None:
    """Kills a process and all that it has started."""
    import psutil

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

    import psutil

    def watch() -> None:
        while os.getppid() == parent and psutil.pid_exists(parent):  # Windows keeps a dead parent's id
            time.sleep(0.25)
        os._exit(1)

    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def run_child(parent: int, title: str, body: Callable[[], None], prepare: Callable[[], None] | None) -> NoReturn:
    """`prepare` runs while the process still has one thread."""
    import setproctitle

    if prepare:
        prepare()
    follow_parent(parent)
    setproctitle.setproctitle(title)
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


def heeded_stop_signals() -> list[int]:
    """All that ask a command to stop, but for the hang-up under `nohup`."""
    hang_up = getattr(signal, "SIGHUP", None)
    return [number for number in STOP_SIGNALS if number != hang_up or signal.getsignal(number) != signal.SIG_IGN]


def interrupt_on_stop_signals() -> None:
    """Makes each unwind as Ctrl-C does, so that outside engines are ended too."""
    for number in heeded_stop_signals():
        signal.signal(number, signal.default_int_handler)


def stop_on_signals(*numbers: int) -> threading.Event:
    stop = threading.Event()
    for number in numbers:
        # From a thread: the handler may interrupt a wait that holds the event's own lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set, daemon=True).start())
    return stop
