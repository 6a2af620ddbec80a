"""One network's shards on the ps tasks. Every call may block through an outage."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tdleaf.agents import schedule
from tdleaf.cluster.client.session import Session
from tdleaf.cluster.host_copy import new_message_id
from tdleaf.cluster.protocol import Header, Outcome, Rates
from tdleaf.cluster.ps.connection import Connection, rows
from tdleaf.cluster.ps.variables import ON_THE_WIRE
from tdleaf.engine.memory import Array
from tdleaf.runs.counters import Counters


def new_header() -> Header:
    return Header(id=new_message_id())


class Shards:
    """A message keeps its header's id when it is sent again after an outage, so each task applies it only once."""

    def __init__(self, session: Session, index: int) -> None:
        self.session = session
        self.name = session.config.network_names()[index]
        self._index = index
        self._config = session.config.member(index)

    def config_at(self, counters: Counters) -> schedule.Scheduled:
        """The settings are the run's, then this network's own, and then what tuning and the schedules choose."""
        tuned = self.session.orders.tuned.get(self.name)
        return schedule.scheduled(self._config, counters.experience, tuned)

    def _call(self, step: str, feeds: Callable[[int], dict[str, Any]], on_all: bool = True) -> list[list[Any]]:
        """Runs a step of `LearningOps`. Returns a list for each of its results, with an entry for each task."""

        def run(connection: Connection) -> list[Any]:
            ops = connection.networks[self._index]

            def placed(task: int) -> dict[Any, Any]:
                return {getattr(ops, name): value for name, value in feeds(task).items()}

            fetches = getattr(ops, step)
            return connection.run_on_all(fetches, placed) if on_all else [connection.run(fetches, placed(0))]

        *values, tables = zip(*self.session.call(run), strict=True)
        return [*map(list, values), [rows(table)[self._index] for table in tables]]

    def pull(self) -> tuple[list[Array], list[Counters]]:
        shards, counters = self._call("pull", lambda task: {})
        return shards, counters

    def counters(self) -> list[Counters]:
        return self._call("read_counters", lambda task: {})[0]

    def pull_average(self) -> tuple[Array, Counters]:
        shards, counters = self._call("pull_average", lambda task: {})
        return np.concatenate(shards, dtype=np.float32), counters[0]

    def push(
        self, headers: list[Header], counts: Counters, vector: Array, rates: Rates
    ) -> tuple[Outcome, list[Array], list[Counters]]:
        """Each task has its own header. The reply is also a pull."""
        narrow, slices = vector.astype(ON_THE_WIRE.as_numpy_dtype), self.session.plan.layout.slices

        def feeds(task: int) -> dict[str, Any]:
            return {"header": [*headers[task], *counts.row()], "vector": narrow[slices[task]], "rates": rates}

        outcomes, shards, counters = self._call("push", feeds)
        return Outcome(outcomes[0]), shards, counters

    def count(self, header: Header, counts: Counters) -> tuple[Outcome, Counters]:
        """All tasks count, so that all of them close at the run's limit."""
        outcomes, counters = self._call("count", lambda task: {"header": [*header, *counts.row()]})
        return Outcome(outcomes[0]), counters[0]

    def call_first(self, step: str, **feeds: Any) -> list[Any]:
        """For the queue of episodes, which the first task holds. The counters come last."""
        return [by_task[0] for by_task in self._call(step, lambda task: feeds, on_all=False)]
