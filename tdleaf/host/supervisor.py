"""Keeps one host's processes alive: a child that dies is started again, up to a limit."""

import contextlib
import logging
import multiprocessing.connection
import os
import signal
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import psutil

from tdleaf.errors import Error, Stopped
from tdleaf.system.processes import BAD_INPUT, CONTEXT, GAVE_UP, MAX_PROCESSES, REJOIN, heeded_stop_signals, run_child
from tdleaf.system.waiting import Wait

_log = logging.getLogger(__name__)
MAX_RESTARTS = 5
RESTART_WINDOW_SECONDS = 300
_SUSPENDED = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)


@dataclass
class Child:
    """The host's work is done when a child that `ends_host` exits 0. It goes on without one that is not `vital`.

    `prepare` runs first, while the child has only one thread. `stop_signal` asks it to finish its work.
    """

    name: str
    body: Callable[[], None]
    prepare: Callable[[], None] | None = None
    stop_signal: int = signal.SIGTERM
    ends_host: bool = False
    vital: bool = True
    process: Any = None
    deaths: list[float] = field(default_factory=list)


class Supervisor:
    def __init__(self) -> None:
        self._children: dict[str, Child] = {}
        self.signals = 0  # that ask for a stop, so far
        self._interruptible = False
        self._caller = int(os.environ.get("TDLEAF_PARENT", 0))  # a Python program, whose death counts as a signal

    def __enter__(self) -> "Supervisor":
        self._handlers = {number: signal.signal(number, self._count) for number in heeded_stop_signals()}
        return self

    def __exit__(self, *_: Any) -> None:
        self.kill(*self._children)
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _count(self, *_: Any) -> None:
        self.signals += 1
        if self._interruptible:
            raise Stopped

    @contextlib.contextmanager
    def interruptible(self) -> Iterator[None]:
        """For start-up, when there is nothing to save: a signal raises `Stopped`."""
        self._interruptible = True
        try:
            yield
        except Exception:
            if not self.signals:  # else an import that was cut short has only put it in other words
                raise
        finally:
            self._interruptible = False
        if self.signals:
            raise Stopped

    def start(self, child: Child) -> None:
        arguments = (os.getpid(), f"tdleaf: {child.name}", child.body, child.prepare)
        child.process = CONTEXT.Process(target=run_child, args=arguments)
        child.process.start()
        self._children[child.name] = child

    @property
    def names(self) -> list[str]:
        return list(self._children)

    def kill(self, *names: str) -> None:
        children = [self._children.pop(name) for name in names]
        for child in children:
            child.process.kill()
        for child in children:
            child.process.join()

    def kill_all_but(self, *roles: str) -> None:
        self.kill(*(name for name in self._children if name.partition(" ")[0] not in roles))

    def has(self, role: str) -> bool:
        return any(name.partition(" ")[0] == role for name in self._children)

    def replace_hung(self, *names: str) -> None:
        """Kills the children, which `poll` then starts again; but not if someone has suspended one."""
        processes = [self._children[name].process for name in names]
        with contextlib.suppress(psutil.Error):
            if not any(psutil.Process(process.pid).status() in _SUSPENDED for process in processes):
                _log.warning("The %s has stopped answering.", " or ".join(names))
                for process in processes:
                    process.kill()

    def stop(self, name: str, seconds: float) -> int:
        """Asks a child to finish its work, and returns the host's exit status. Two more signals cut it short."""
        wait = Wait(f"the {name} to finish", seconds, quiet_seconds=6)
        signals = self.signals
        while name in self._children and not wait.is_over() and self.signals < signals + 2:
            child = self._children[name]
            child.ends_host = True
            if child.process.is_alive():  # again and again, as it may have been started anew
                os.kill(child.process.pid, child.stop_signal)
            if (status := self.poll()) is not None:
                return status
        _log.error("The %s did not finish.", name)
        return 1

    def poll(self, seconds: float = 0.2) -> int | None:
        """Waits a moment, and restarts the dead. Returns the host's exit status once its work is over."""
        sentinels = [child.process.sentinel for child in self._children.values()]
        multiprocessing.connection.wait(sentinels[:MAX_PROCESSES], seconds)  # any others are seen to after the wait
        if self._caller and self._caller != os.getppid():
            self.signals = self.signals or 1
        for child in list(self._children.values()):
            if (status := child.process.exitcode) is None:
                continue
            del self._children[child.name]
            if status == REJOIN or (status == 0 and child.ends_host):
                return status
            if status in (GAVE_UP, BAD_INPUT) and child.vital:
                return 2 if status == BAD_INPUT else 1  # the child has said why
            if status not in (0, GAVE_UP, BAD_INPUT):
                self._restart(child, status)
        return None

    def _restart(self, child: Child, status: int) -> None:
        now = time.monotonic()
        child.deaths = [*(death for death in child.deaths if now - death < RESTART_WINDOW_SECONDS), now]
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        if len(child.deaths) <= MAX_RESTARTS:
            _log.warning("The %s %s. Starting it again.", child.name, how)
            self.start(child)
            return
        problem = f"The {child.name} {how}, and has died {len(child.deaths)} times in {RESTART_WINDOW_SECONDS} s."
        if child.vital:
            raise Error(f"{problem} See its errors above, or check this machine's memory.")
        _log.warning("%s Going on without it.", problem)
