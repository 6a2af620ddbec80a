"""The steps by which workers and trainers change a network on the ps. Each is atomic.

Gradients are kept fresh by leases: a learner waits for its turn, pulls, computes and pushes, and there are only
a few more turns than the next update takes pushes. A lease ends unless it is renewed, so a learner that dies holds
nobody up for long.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tdleaf.agents.optimiser import BETA_1, EPSILON, beta_2
from tdleaf.cluster.protocol import Header, Layout, Outcome
from tdleaf.cluster.ps.variables import COLUMN, RECEIPTS, NetworkVariables, Variables
from tdleaf.runs.counters import COUNTER_NAMES

_v1 = tf.compat.v1
LEASE_SECONDS = 3.0
MAX_QUEUED_MESSAGES = 32
_MESSAGES_PER_TAKE = 4


def after(steps: list[Any], result: Callable[[], Any]) -> Any:
    with tf.control_dependencies(steps):
        return tf.nest.map_structure(tf.identity, result())


def only_if(condition: Any, steps: Callable[[], list[Any]]) -> Any:
    return _v1.cond(condition, lambda: after(steps(), lambda: tf.constant(True)), lambda: tf.constant(False))


def counts(**amounts: Any) -> Any:
    """A row of counters."""
    values = tf.stack([tf.cast(amount, tf.int64) for amount in amounts.values()])
    return tf.scatter_nd([[COLUMN[name]] for name in amounts], values, [len(COUNTER_NAMES)])


def _subtract(variable: Any, factor: Any, vector: Any) -> Any:
    """Subtracts `factor` times `vector` in place."""
    return tf.raw_ops.ResourceApplyGradientDescent(var=variable.handle, alpha=factor, delta=vector)


def _accumulate(total: Any, earlier_pushes: Any, vector: Any) -> Any:
    """The first push of an update replaces the last update's total."""
    summed = _v1.cond(earlier_pushes > 0, lambda: total.read_value() + vector, lambda: vector)
    return total.assign(summed, read_value=False)


def offer_turns(layout: Layout, shared: Variables, network: NetworkVariables, lease_ends: Any) -> Any:
    """Tops up the queue of turns to the number of leases that are free. A push keeps its own until the update."""
    seldom_refused = (layout.max_staleness // 2 + 1) * shared.group.read_value()
    allowed = tf.cast(tf.minimum(shared.leases.read_value(), seldom_refused), tf.int32)
    held = tf.reduce_sum(tf.cast(lease_ends > tf.timestamp(), tf.int32))
    pending = tf.cast(shared.counters.read_value()[network.index, COLUMN["pending"]], tf.int32)
    free = allowed - held - tf.minimum(pending, allowed - 1)  # a fleet that has shrunk must still end its update
    return network.turns.enqueue_many([tf.fill([tf.maximum(free - network.turns.size(), 0)], True)])


class LearningOps:
    """Every step that is sent a header returns an outcome and the table of counters as it left it."""

    def __init__(self, layout: Layout, shared: Variables, network: NetworkVariables) -> None:
        self._layout = layout
        self._shared = shared
        self._network = network
        self.header = _v1.placeholder(tf.int64, [len(Header._fields) + len(COUNTER_NAMES)])
        fields, self._amounts = tf.split(self.header, [len(Header._fields), len(COUNTER_NAMES)])
        self._sent = Header(*tf.unstack(fields))
        self.lease = _v1.placeholder(tf.int64, [])
        self.vector = _v1.placeholder(tf.float32, [layout.size])  # a gradient, or a sum of local steps
        self.rates = _v1.placeholder(tf.float32, [3])  # learning rate, weight decay, step of the EMA
        self.message = _v1.placeholder(tf.string, [])
        self.read_counters = (shared.counters.read_value(),)
        self.pull_average = shared.atomically(lambda: (network.read("average"), shared.counters.read_value()))
        with tf.control_dependencies([network.turns.dequeue()]):
            self.take_turn = shared.atomically(self._take_turn)
        self.renew_lease = shared.atomically(self._renew_lease)
        self.push = shared.atomically(self._push)
        self.count = shared.atomically(
            lambda: self._once(lambda row: (tf.constant(Outcome.ACCEPTED), self._amounts, []))
        )
        self.send_episodes = shared.atomically(self._send_episodes)
        self.take_episodes = shared.atomically(self._take_episodes)

    def _add(self, row: Any) -> Any:
        return self._shared.counters.scatter_add(tf.IndexedSlices(row, self._network.index)).op

    def _take_turn(self) -> Any:
        ends = self._network.lease_ends
        lease = tf.argmin(ends.read_value())
        held = ends.scatter_update(tf.IndexedSlices(tf.timestamp() + LEASE_SECONDS, lease)).op
        return after([held], lambda: (self._delayed_parameters(), lease, self._shared.counters.read_value()))

    def _renew_lease(self) -> Any:
        """A lease that a push has given back has the end 0, and stays free."""
        ends = self._network.lease_ends
        renewed = tf.IndexedSlices(tf.timestamp() + LEASE_SECONDS, self.lease)
        return only_if(ends.sparse_read(self.lease) > 0, lambda: [ends.scatter_update(renewed).op])

    def _delayed_parameters(self) -> Any:
        """The parameters of `gradient_delay` updates ago. In the ring, they follow the newest ones."""
        if not (delay := self._layout.gradient_delay):
            return self._network.read("parameters")
        updates = self._shared.counters.read_value()[self._network.index, COLUMN["updates"]]
        return self._network.history.sparse_read((updates + 1) % (delay + 1))

    def _once(self, act: Callable[[Any], tuple[Any, Any, list[Any]]]) -> Any:
        """Does `act(row)`, which gives an outcome, counts and steps, unless this message has been seen before.

        A client that gets no reply cannot know whether its message landed, so it sends the same one again.
        """
        shared = self._shared
        table = shared.counters.read_value()
        repeated = tf.reduce_any(tf.equal(shared.receipts.read_value(), self._sent.id))
        closed = tf.reduce_sum(table[:, COLUMN["positions"]]) >= shared.limit.read_value()

        def first_time() -> Any:
            receipt = tf.IndexedSlices(self._sent.id, shared.next_receipt.assign_add(1) % RECEIPTS)
            # The receipt comes first: a step that is cancelled half way must not be done again.
            with tf.control_dependencies([shared.receipts.scatter_update(receipt).op]):
                row = tf.identity(table[self._network.index])
            outcome, amounts, steps = act(row)
            return after(steps, lambda: (outcome, amounts))

        outcome, amounts = _v1.cond(
            repeated | closed,
            lambda: (tf.where(repeated, Outcome.REPEATED, Outcome.CLOSED), counts(repeated_messages=repeated)),
            first_time,
        )
        return after([self._add(amounts)], lambda: (outcome, shared.counters.read_value()))

    def _push(self) -> Any:
        result = self._once(self._judge)
        network = self._network
        with tf.control_dependencies(result):
            ends = network.lease_ends.scatter_update(tf.IndexedSlices(tf.constant(0, tf.float64), self._sent.lease))
            return after([offer_turns(self._layout, self._shared, network, ends.read_value())], lambda: result)

    def _judge(self, row: Any) -> tuple[Any, Any, list[Any]]:
        staleness = row[COLUMN["updates"]] - self._sent.update
        # A sum of squares also catches a gradient whose square would overflow in the optimiser.
        finite = tf.math.is_finite(tf.nn.l2_loss(self.vector) + tf.reduce_sum(self.rates))
        outcome = tf.where(staleness > self._layout.max_staleness, Outcome.STALE, Outcome.ACCEPTED)
        outcome = tf.where(tf.equal(row[COLUMN["generation"]], self._sent.generation), outcome, Outcome.SUPERSEDED)
        outcome = tf.where(finite, outcome, Outcome.NOT_FINITE)
        accepted = tf.equal(outcome, Outcome.ACCEPTED)
        pending, pending_gradients = row[COLUMN["pending"]], row[COLUMN["pending_gradients"]]
        completes = accepted & (pending + 1 >= self._shared.group.read_value())
        applied = only_if(accepted, lambda: self._apply(row, completes))
        pushes = tf.cast(accepted, tf.int64)
        amounts = counts(
            updates=completes,
            pushes=pushes,
            staleness=(staleness + self._layout.gradient_delay) * pushes,
            pending=tf.where(completes, -pending, pushes),
            pending_gradients=tf.where(completes, -pending_gradients, pushes * (1 - self._sent.is_sum_of_steps)),
            refused_stale=tf.equal(outcome, Outcome.STALE),
            refused_not_finite=tf.equal(outcome, Outcome.NOT_FINITE),
            refused_superseded=tf.equal(outcome, Outcome.SUPERSEDED),
        )
        return outcome, self._amounts + amounts, [applied]

    def _apply(self, row: Any, completes: Any) -> list[Any]:
        """Adds the push to the sum of its kind. If the push `completes` an update, applies the means of both sums."""
        network, is_steps = self._network, self._sent.is_sum_of_steps
        earlier_gradients = row[COLUMN["pending_gradients"]]
        earlier_steps = row[COLUMN["pending"]] - earlier_gradients
        step = tf.cast(row[COLUMN["inherited_updates"]] + row[COLUMN["updates"]] + 1, tf.float32)

        def on_shard(at: int, part: Any) -> Any:
            shard = {slot: shards[at] for slot, shards in network.shards.items()}

            def update() -> list[Any]:
                with tf.control_dependencies(added):
                    descended = if_any(earlier_gradients + 1 - is_steps, "summed_gradients", descend)
                with tf.control_dependencies([descended]):
                    moved = if_any(earlier_steps + is_steps, "summed_steps", move)
                with tf.control_dependencies([moved]):
                    gap = shard["average"].read_value() - shard["parameters"].read_value()
                return [_subtract(shard["average"], self.rates[2], gap)]

            def if_any(count: Any, name: str, use_mean: Callable[[Any], Any]) -> Any:
                return only_if(count > 0, lambda: [use_mean(shard[name].read_value() / tf.cast(count, tf.float32))])

            def descend(gradient: Any) -> Any:
                return self._descend(shard, gradient, step, self._layout.decayed - network.edges[at])

            def move(steps: Any) -> Any:
                return _subtract(shard["parameters"], -1.0, steps)

            with tf.device(shard["parameters"].device):
                added = [
                    only_if(is_steps < 1, lambda: [_accumulate(shard["summed_gradients"], earlier_gradients, part)]),
                    only_if(is_steps > 0, lambda: [_accumulate(shard["summed_steps"], earlier_steps, part)]),
                ]
                return after([*added, only_if(completes, update)], lambda: completes)

        applied = [on_shard(at, part) for at, part in enumerate(tf.split(self.vector, network.sizes))]
        if not (delay := self._layout.gradient_delay):
            return applied
        place = (row[COLUMN["updates"]] + tf.cast(completes, tf.int64)) % (delay + 1)
        with tf.control_dependencies(applied):
            return [network.history.scatter_update(tf.IndexedSlices(network.read("parameters"), place)).op]

    def _descend(self, shard: dict[str, Any], gradient: Any, step: Any, decayed: int) -> Any:
        """One optimiser step on a shard, and then decoupled weight decay of its first `decayed` parameters."""
        parameters = shard["parameters"]
        rate, decay, _ = tf.unstack(self.rates)
        if self._layout.optimizer == "adam":
            stepped = tf.raw_ops.ResourceApplyAdam(
                var=parameters.handle,
                m=shard["first_moment"].handle,
                v=shard["second_moment"].handle,
                beta1_power=BETA_1**step,
                beta2_power=0.0,  # a mean needs no correction for its start
                lr=rate,
                beta1=BETA_1,
                beta2=beta_2(step, tf.minimum, tf.maximum),
                epsilon=EPSILON,
                grad=gradient,
                use_nesterov=True,  # plain momentum swings when gradients are late
            )
        else:
            stepped = _subtract(parameters, rate, gradient)
        with tf.control_dependencies([stepped]):
            front, back = tf.split(parameters.read_value(), [min(max(decayed, 0), parameters.shape[0]), -1])
        return parameters.assign(tf.concat([front * tf.maximum(1 - rate * decay, 0), back], 0), read_value=False)

    def _send_episodes(self) -> Any:
        queue, episodes = self._network.episodes, self._amounts[COLUMN["episodes_queued"]]

        def enqueue(row: Any) -> tuple[Any, Any, list[Any]]:
            return tf.constant(Outcome.ACCEPTED), self._amounts, [queue.enqueue([self.message, episodes])]

        def refuse() -> Any:
            return tf.constant(Outcome.FULL), self._shared.counters.read_value()

        return _v1.cond(queue.size() < MAX_QUEUED_MESSAGES, lambda: self._once(enqueue), refuse)

    def _take_episodes(self) -> Any:
        """Never blocks: a blocked `dequeue_many` loses its partial batch when its client dies."""
        queue = self._network.episodes
        messages, episodes = queue.dequeue_many(tf.minimum(queue.size(), _MESSAGES_PER_TAKE))
        counted = self._add(counts(episodes_taken=tf.reduce_sum(episodes)))
        return after([counted], lambda: (messages, self._shared.counters.read_value()))
