"""Spreads games or positions over processes, each of which keeps its own searchers."""

import collections
import concurrent.futures
import contextlib
import itertools
import multiprocessing
import os
from collections.abc import Callable, Generator, Iterable
from typing import Any, Protocol

from tdleaf.errors import Error
from tdleaf.system.processes import CONTEXT, follow_parent, kill_family

_TASKS_AHEAD = 8  # for each process, so that one long game holds up no other


class Desk(Protocol):
    def work(self, task: Any) -> Any: ...

    def close(self) -> None: ...


_new_desk: Callable[[], Desk]
_desk: Desk | None = None


def _start(parent: int, new_desk: Callable[[], Desk]) -> None:
    global _new_desk
    follow_parent(parent)
    _new_desk = new_desk


def _work(task: Any) -> Any:
    global _desk
    _desk = _desk or _new_desk()
    return _desk.work(task)


def in_order(new_desk: Callable[[], Desk], tasks: Iterable[Any], processes: int) -> Generator[Any, None, None]:
    """Each task's result, in the tasks' order, so that stopping early favours neither short games nor long."""
    if processes == 1:
        with contextlib.closing(new_desk()) as desk:
            yield from map(desk.work, tasks)
        return
    others, tasks = set(multiprocessing.active_children()), iter(tasks)
    pool = concurrent.futures.ProcessPoolExecutor(processes, CONTEXT, _start, (os.getpid(), new_desk))
    try:
        running = collections.deque(
            pool.submit(_work, task) for task in itertools.islice(tasks, _TASKS_AHEAD * processes)
        )
        while running:
            yield running.popleft().result()
            running.extend(pool.submit(_work, task) for task in itertools.islice(tasks, 1))
    except concurrent.futures.BrokenExecutor as error:
        raise Error(
            "A process that was playing has died. Check this machine's memory, or lower --concurrency."
        ) from error
    finally:
        for child in set(multiprocessing.active_children()) - others:
            if child.pid:
                kill_family(child.pid)
        pool.shutdown()
