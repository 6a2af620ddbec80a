"""The steps that run the cluster: heartbeats, the tester's trials, and the chief's saving and restoring."""

from typing import Any

import tensorflow as tf

from tdleaf.cluster.protocol import COUNTERS, Layout
from tdleaf.cluster.ps.learning_ops import after, counts, offer_turns, only_if
from tdleaf.cluster.ps.variables import COLUMN, QUEUE_CAPACITY, SLOTS, NetworkVariables, Variables

_v1 = tf.compat.v1


def _drain(queue: Any, most: int = QUEUE_CAPACITY) -> Any:
    return queue.dequeue_many(tf.minimum(queue.size(), most))


class MemberOps:
    """For every role but the chief."""

    def __init__(self, shared: Variables) -> None:
        self.report = _v1.placeholder(tf.string, [])
        has_room = shared.reports.size() < QUEUE_CAPACITY // 2  # it fills only while the chief is away
        self.beat = only_if(has_room, lambda: [shared.reports.enqueue([self.report])]), shared.orders.read_value()
        self.role = _v1.placeholder(tf.int32, [])
        self.join = shared.atomically(lambda: shared.joins.scatter_add(tf.IndexedSlices(1, self.role)).read_value())
        self.starts = shared.starts.read_value()
        self.take_trial = shared.atomically(lambda: _drain(shared.trials, 1))


class ChiefOps:
    def __init__(self, layout: Layout, shared: Variables) -> None:
        self._layout, self._shared = layout, shared
        self.orders, self.trial, self.plan, self.starts = (_v1.placeholder(tf.string, []) for _ in range(4))
        self.limit, self.group, self.generation = (_v1.placeholder(tf.int64, []) for _ in range(3))
        self.counters = _v1.placeholder(tf.int64, [layout.population, len(COUNTERS)])
        self.slots = [{slot: _v1.placeholder(tf.float32, [layout.size]) for slot in SLOTS} for _ in shared.networks]

        self.read_counters = shared.atomically(shared.counters.read_value)
        self.tick = shared.atomically(self._tick)
        self.snapshot = shared.atomically(self._snapshot)
        self.offer_trial = shared.trials.enqueue([self.trial])
        self.overwrite = [shared.atomically(lambda each=each: self._overwrite(each)) for each in shared.networks]
        self.restore = shared.atomically(self._restore)

    def _control(self) -> list[Any]:
        pairs = (self._shared.orders, self.orders), (self._shared.limit, self.limit), (self._shared.group, self.group)
        return [variable.assign(value, read_value=False) for variable, value in pairs]

    def _tick(self) -> Any:
        """Gives orders, frees the turns whose leases have ended, and collects counters and reports."""
        shared = self._shared
        with tf.control_dependencies(self._control()):
            offers = [offer_turns(self._layout, shared, each, each.leases.read_value()) for each in shared.networks]
        return after(offers, lambda: (shared.counters.read_value(), _drain(shared.reports)))

    def _snapshot(self) -> Any:
        slots = [{slot: network.read(slot) for slot in SLOTS} for network in self._shared.networks]
        return slots, self._shared.counters.read_value()

    def _assign(self, network: NetworkVariables) -> list[Any]:
        return [
            shard.assign(part, read_value=False)
            for slot, whole in self.slots[network.index].items()
            for shard, part in zip(network.shards[slot], tf.split(whole, network.sizes), strict=True)
        ]

    def _overwrite(self, network: NetworkVariables) -> Any:
        """Makes a network a copy of another. Its new generation shuts out gradients taken before."""
        row = self._shared.counters.read_value()[network.index]
        change = counts(
            copies=1, generation=self.generation - row[COLUMN["generation"]], pending=-row[COLUMN["pending"]]
        )
        counted = self._shared.counters.scatter_add(tf.IndexedSlices(change, network.index)).op
        return after([counted, *self._assign(network)], lambda: tf.constant(True))

    def _restore(self) -> Any:
        """Sets every variable; the plan comes last, because clients take it as the sign that all is ready."""
        shared = self._shared
        steps = [*self._control(), shared.starts.assign(self.starts), shared.counters.assign(self.counters)]
        zeroed = [shared.joins, shared.receipts, shared.next_receipt]
        for network in shared.networks:
            steps += [*self._assign(network), *_drain(network.episodes), _drain(network.turns)]
            zeroed += [network.leases, *network.shards["summed"]]
        steps += [variable.assign(tf.zeros(variable.shape, variable.dtype), read_value=False) for variable in zeroed]
        return after(steps, lambda: shared.plan.assign(self.plan))
