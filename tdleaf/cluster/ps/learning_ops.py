"""The steps by which workers and trainers change a network on the ps. Each is atomic.

Gradients are kept fresh by leases: a learner waits for its turn, pulls, computes and pushes, and there are only
a few more turns than the next update takes pushes. A lease ends by itself, so a learner that dies holds nobody up
for long.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tdleaf.cluster.protocol import Layout, Outcome
from tdleaf.cluster.ps.variables import COLUMN, RECEIPTS, NetworkVariables, Variables
from tdleaf.runs.counters import COUNTER_NAMES

_v1 = tf.compat.v1
LEASE_SECONDS = 3.0
MAX_QUEUED_MESSAGES = 32
HEADER = ("id", "update", "generation", "lease")  # then the counters to add
_MESSAGES_PER_TAKE = 4
_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8


def after(steps: list[Any], result: Callable[[], Any]) -> Any:
    with tf.control_dependencies(steps):
        return tf.nest.map_structure(tf.identity, result())


def only_if(condition: Any, steps: Callable[[], list[Any]]) -> Any:
    return _v1.cond(condition, lambda: after(steps(), lambda: tf.constant(True)), lambda: tf.constant(False))


def counts(**amounts: Any) -> Any:
    """A row of counters."""
    values = tf.stack([tf.cast(amount, tf.int64) for amount in amounts.values()])
    return tf.scatter_nd([[COLUMN[name]] for name in amounts], values, [len(COUNTER_NAMES)])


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
        self.header = _v1.placeholder(tf.int64, [len(HEADER) + len(COUNTER_NAMES)])
        *fields, self._amounts = tf.split(self.header, [1] * len(HEADER) + [len(COUNTER_NAMES)])
        self._sent = {name: field[0] for name, field in zip(HEADER, fields, strict=True)}
        self.gradient = _v1.placeholder(tf.float32, [layout.size])
        self.rates = _v1.placeholder(tf.float32, [3])  # learning rate, weight decay, averaging step
        self.message = _v1.placeholder(tf.string, [])
        self.slots = _v1.placeholder(tf.int64, [None])
        self.parcels = _v1.placeholder(tf.string, [None])

        self.pull_average = shared.atomically(lambda: (network.read("average"), shared.counters.read_value()))
        with tf.control_dependencies([network.turns.dequeue()]):
            self.take_turn = shared.atomically(self._take_turn)
        self.push = shared.atomically(self._push)
        self.count = shared.atomically(
            lambda: self._once(lambda row: (tf.constant(Outcome.ACCEPTED), self._amounts, []))
        )
        self.trade = shared.atomically(self._trade)
        if layout.mode == "replay":
            self.send_episodes = shared.atomically(self._send_episodes)
            self.take_episodes = shared.atomically(self._take_episodes)

    def _add(self, row: Any) -> Any:
        return self._shared.counters.scatter_add(tf.IndexedSlices(row, self._network.index)).op

    def _take_turn(self) -> Any:
        ends = self._network.lease_ends
        lease = tf.argmin(ends.read_value())
        held = ends.scatter_update(tf.IndexedSlices(tf.timestamp() + LEASE_SECONDS, lease)).op
        return after([held], lambda: (self._network.read("parameters"), lease, self._shared.counters.read_value()))

    def _trade(self) -> Any:
        """Puts parcels into slots of the pool, and gives those that were there."""
        pool = self._network.pool
        taken = pool.sparse_read(self.slots)
        with tf.control_dependencies([taken]):
            left = tf.raw_ops.ResourceScatterUpdate(resource=pool.handle, indices=self.slots, updates=self.parcels)
        return after([left], lambda: (taken, self._shared.counters.read_value()))

    def _once(self, act: Callable[[Any], tuple[Any, Any, list[Any]]]) -> Any:
        """Does `act(row)`, which gives an outcome, counts and steps, unless this message has been seen before.

        A client that gets no reply cannot know whether its message landed, so it sends the same one again.
        """
        shared = self._shared
        table = shared.counters.read_value()
        repeated = tf.reduce_any(tf.equal(shared.receipts.read_value(), self._sent["id"]))
        closed = tf.reduce_sum(table[:, COLUMN["positions"]]) >= shared.limit.read_value()

        def first_time() -> Any:
            receipt = tf.IndexedSlices(self._sent["id"], shared.next_receipt.assign_add(1) % RECEIPTS)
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
            ends = network.lease_ends.scatter_update(tf.IndexedSlices(tf.constant(0, tf.float64), self._sent["lease"]))
            return after([offer_turns(self._layout, self._shared, network, ends.read_value())], lambda: result)

    def _judge(self, row: Any) -> tuple[Any, Any, list[Any]]:
        staleness = row[COLUMN["updates"]] - self._sent["update"]
        pending = row[COLUMN["pending"]]
        # A sum of squares also catches a gradient whose square would overflow in the optimiser.
        finite = tf.math.is_finite(tf.nn.l2_loss(self.gradient) + tf.reduce_sum(self.rates))
        outcome = tf.where(staleness > self._layout.max_staleness, Outcome.STALE, Outcome.ACCEPTED)
        outcome = tf.where(tf.equal(row[COLUMN["generation"]], self._sent["generation"]), outcome, Outcome.SUPERSEDED)
        outcome = tf.where(finite, outcome, Outcome.NOT_FINITE)
        accepted = tf.equal(outcome, Outcome.ACCEPTED)
        completes = accepted & (pending + 1 >= self._shared.group.read_value())
        step = row[COLUMN["inherited_updates"]] + row[COLUMN["updates"]] + 1
        applied = only_if(accepted, lambda: self._apply(pending, completes, step))
        amounts = counts(
            updates=completes,
            pushes=accepted,
            staleness=staleness * tf.cast(accepted, tf.int64),
            pending=tf.where(completes, -pending, tf.cast(accepted, tf.int64)),
            refused_stale=tf.equal(outcome, Outcome.STALE),
            refused_not_finite=tf.equal(outcome, Outcome.NOT_FINITE),
            refused_superseded=tf.equal(outcome, Outcome.SUPERSEDED),
        )
        return outcome, self._amounts + amounts, [applied]

    def _apply(self, pending: Any, completes: Any, step: Any) -> list[Any]:
        def on_shard(at: int, part: Any) -> Any:
            summed = self._network.shards["summed"][at]
            with tf.device(summed.device):
                total = _v1.cond(pending > 0, lambda: part + summed.read_value(), lambda: part)
                return _v1.cond(
                    completes,
                    lambda: self._update(at, total / tf.cast(pending + 1, tf.float32), tf.cast(step, tf.float32)),
                    lambda: after([summed.assign(total, read_value=False)], lambda: tf.constant(False)),
                )

        return [on_shard(at, part) for at, part in enumerate(tf.split(self.gradient, self._network.sizes))]

    def _update(self, at: int, gradient: Any, step: Any) -> Any:
        """One optimiser step on a shard, then decoupled weight decay, then the running average."""
        shard = {slot: shards[at] for slot, shards in self._network.shards.items()}
        parameters = shard["parameters"]
        rate, decay, averaging = tf.unstack(self.rates)
        if self._layout.optimizer == "adam":
            stepped = tf.raw_ops.ResourceApplyAdam(
                var=parameters.handle,
                m=shard["first_moment"].handle,
                v=shard["second_moment"].handle,
                beta1_power=_BETA_1**step,
                beta2_power=_BETA_2**step,
                lr=rate,
                beta1=_BETA_1,
                beta2=_BETA_2,
                epsilon=_EPSILON,
                grad=gradient,
                use_nesterov=True,  # plain momentum swings when gradients are late
            )
        else:
            stepped = tf.raw_ops.ResourceApplyGradientDescent(var=parameters.handle, alpha=rate, delta=gradient)
        decayed = min(max(self._layout.decayed - self._network.edges[at], 0), self._network.sizes[at])
        with tf.control_dependencies([stepped]):
            front, back = tf.split(parameters.read_value(), [decayed, -1])
        new = tf.concat([front * tf.maximum(1 - rate * decay, 0), back], 0)
        gap = shard["average"].read_value() - new
        averaged = tf.raw_ops.ResourceApplyGradientDescent(var=shard["average"].handle, alpha=averaging, delta=gap)
        return after([parameters.assign(new, read_value=False), averaged], lambda: tf.constant(True))

    def _send_episodes(self) -> Any:
        queue, episodes = self._network.episodes, self._amounts[COLUMN["episodes"]]

        def enqueue(row: Any) -> tuple[Any, Any, list[Any]]:
            amounts = self._amounts + counts(episodes_queued=episodes)
            return tf.constant(Outcome.ACCEPTED), amounts, [queue.enqueue([self.message, episodes])]

        def refuse() -> Any:
            return tf.constant(Outcome.FULL), self._shared.counters.read_value()

        return _v1.cond(queue.size() < MAX_QUEUED_MESSAGES, lambda: self._once(enqueue), refuse)

    def _take_episodes(self) -> Any:
        """Never blocks: a blocked `dequeue_many` loses its partial batch when its client dies."""
        queue = self._network.episodes
        messages, episodes = queue.dequeue_many(tf.minimum(queue.size(), _MESSAGES_PER_TAKE))
        counted = self._add(counts(episodes_taken=tf.reduce_sum(episodes)))
        return after([counted], lambda: (messages, self._shared.counters.read_value()))
