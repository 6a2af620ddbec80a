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
from tdleaf.system.processes import CONTEXT, MAX_PROCESSES, follow_parent, kill_family

_TASKS_AHEAD = 8  # for each process, so that one long game holds up no other


class Helper(Protocol):
    """What one process keeps between its tasks."""

    def work(self, task: Any) -> Any: ...

    def close(self) -> None: ...


_new_helper: Callable[[], Helper]
_helper: Helper | None = None


def _start(parent: int, new_helper: Callable[[], Helper]) -> None:
    global _new_helper
    follow_parent(parent)
    _new_helper = new_helper


def _work(task: Any) -> Any:
    global _helper
    _helper = _helper or _new_helper()
    return _helper.work(task)


def in_order(new_helper: Callable[[], Helper], tasks: Iterable[Any], processes: int) -> Generator[Any, None, None]:
    """Each task's result, in the tasks' order, so that stopping early favours neither short games nor long."""
    if processes == 1:
        with contextlib.closing(new_helper()) as helper:
            yield from map(helper.work, tasks)
        return
    processes = min(processes, MAX_PROCESSES)
    others, tasks = set(multiprocessing.active_children()), iter(tasks)
    pool = concurrent.futures.ProcessPoolExecutor(processes, CONTEXT, _start, (os.getpid(), new_helper))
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
