"""The steps that run the cluster: heartbeats, rating jobs, and the chief's saving and restoring."""

from typing import Any

import tensorflow as tf

from tdleaf.cluster.protocol import Layout
from tdleaf.cluster.ps.learning_ops import after, counts, only_if
from tdleaf.cluster.ps.variables import COLUMN, QUEUE_CAPACITY, NetworkVariables, Variables
from tdleaf.nn.training_state import SLOTS
from tdleaf.runs.counters import COUNTER_NAMES

_v1 = tf.compat.v1


def _drain(queue: Any, most: int = QUEUE_CAPACITY) -> Any:
    return queue.dequeue_many(tf.minimum(queue.size(), most))


class MemberOps:
    """For every role but the chief."""

    def __init__(self, shared: Variables) -> None:
        self.heartbeat = _v1.placeholder(tf.string, [])
        has_room = shared.heartbeats.size() < QUEUE_CAPACITY // 2  # it fills only while the chief is away
        delivered = only_if(has_room, lambda: [shared.heartbeats.enqueue([self.heartbeat])])
        self.beat = delivered, shared.orders.read_value()
        self.role = _v1.placeholder(tf.int32, [])
        self.join = shared.atomically(lambda: shared.joins.scatter_add(tf.IndexedSlices(1, self.role)).read_value())
        self.start_positions = shared.start_positions.read_value()
        self.take_rating_job = shared.atomically(lambda: _drain(shared.rating_jobs, 1))


class ChiefOps:
    def __init__(self, layout: Layout, shared: Variables) -> None:
        self._layout = layout
        self._shared = shared
        self.orders, self.rating_job, self.plan, self.start_positions = (
            _v1.placeholder(tf.string, []) for _ in range(4)
        )
        self.limit, self.decayed, self.generation = (_v1.placeholder(tf.int64, []) for _ in range(3))
        self.counters = _v1.placeholder(tf.int64, [layout.population, len(COUNTER_NAMES)])
        self.slots = [{slot: _v1.placeholder(tf.float32, [None]) for slot in SLOTS} for _ in shared.networks]

        self.read_counters = shared.atomically(shared.counters.read_value)
        self.tick = shared.atomically(self._tick)
        self.read_all = shared.atomically(self._read_all)
        self.read_average = [shared.atomically(lambda each=each: self._read_average(each)) for each in shared.networks]
        self.offer_rating_job = shared.rating_jobs.enqueue([self.rating_job])
        self.overwrite = [shared.atomically(lambda each=each: self._overwrite(each)) for each in shared.networks]
        self.restore = shared.atomically(self._restore)

    def _control(self) -> list[Any]:
        return [self._shared.orders.assign(self.orders), self._shared.limit.assign(self.limit)]

    def _tick(self) -> Any:
        """Gives orders, and collects heartbeats."""
        return after(self._control(), lambda: _drain(self._shared.heartbeats))

    def _read_all(self) -> Any:
        slots = [{slot: network.slots[slot].read_value() for slot in SLOTS} for network in self._shared.networks]
        return slots, self._shared.counters.read_value()

    def _read_average(self, network: NetworkVariables) -> Any:
        return network.slots["average"].read_value(), self._shared.counters.read_value()

    def _assign(self, network: NetworkVariables) -> list[Any]:
        fed, delay = self.slots[network.index], self._layout.gradient_delay
        values = [
            *((network.slots[slot], fed[slot]) for slot in SLOTS),
            (network.pending_sum, tf.zeros_like(fed["parameters"])),
            (network.fresh_pushes, 0),
            (network.history, tf.tile(fed["parameters"][None], [delay + 1 if delay else 0, 1])),
        ]
        return [variable.assign(value, read_value=False) for variable, value in values]

    def _overwrite(self, network: NetworkVariables) -> Any:
        """Makes a network a copy of another. Its new generation shuts out gradients taken before."""
        row = self._shared.counters.read_value()[network.index]
        generation = self.generation - row[COLUMN["generation"]]
        change = counts(copies=1, generation=generation, pending=-row[COLUMN["pending"]])
        counted = self._shared.counters.scatter_add(tf.IndexedSlices(change, network.index)).op
        return after([counted, *self._assign(network)], lambda: tf.constant(True))

    def _restore(self) -> Any:
        """Sets every variable; the plan comes last, because clients take it as the sign that all is ready."""
        shared = self._shared
        steps = [*self._control(), *tf.nest.flatten(_drain(shared.rating_jobs))]
        steps += [shared.start_positions.assign(self.start_positions), shared.counters.assign(self.counters)]
        steps += [shared.decayed.assign(self.decayed)]
        for network in shared.networks:
            steps += [*self._assign(network), *_drain(network.episodes)]
        for zeroed in (shared.joins, shared.receipts, shared.next_receipt):
            steps += [zeroed.assign(tf.zeros(zeroed.shape, zeroed.dtype), read_value=False)]
        return after(steps, lambda: shared.plan.assign(self.plan))
