"""The steps by which learners read and change a network's shard on a ps task. Each is atomic."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tdleaf.agents.optimiser import BETA_1, EPSILON, beta_2
from tdleaf.cluster.protocol import Header, Layout, Outcome, Rates
from tdleaf.cluster.ps.variables import COLUMN, ON_THE_WIRE, RECEIPTS, NetworkVariables, Variables
from tdleaf.runs.counters import COUNTER_NAMES

_v1 = tf.compat.v1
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


def _real(number: Any) -> Any:
    return tf.cast(number, tf.float32)


def _subtract(variable: Any, factor: Any, vector: Any) -> Any:
    """Subtracts `factor` times `vector` in place."""
    return tf.raw_ops.ResourceApplyGradientDescent(var=variable.handle, alpha=factor, delta=vector)


class LearningOps:
    """Every step returns the table of counters last. A step that is sent a header returns an outcome first."""

    def __init__(self, layout: Layout, shared: Variables, network: NetworkVariables) -> None:
        self._layout = layout
        self._shared = shared
        self._network = network
        self.header = _v1.placeholder(tf.int64, [len(Header._fields) + len(COUNTER_NAMES)])
        fields, self._amounts = tf.split(self.header, [len(Header._fields), len(COUNTER_NAMES)])
        self._sent = Header(*tf.unstack(fields))
        self.rates = _v1.placeholder(tf.float32, [len(Rates._fields)])
        self._rates = Rates(*tf.unstack(self.rates))
        self.vector = _v1.placeholder(ON_THE_WIRE, [None])  # the sum of a host's gradients, or of its local steps
        self.message = _v1.placeholder(tf.string, [])

        self.read_counters = (shared.counters.read_value(),)
        self.pull = shared.atomically(self._pull)
        self.pull_average = shared.atomically(lambda: self._with_counters(network.slots["average"].read_value()))
        self.push = shared.atomically(self._push)
        self.count = shared.atomically(
            lambda: self._once(lambda row: (tf.constant(Outcome.ACCEPTED), self._amounts, []))
        )
        self.send_episodes = shared.atomically(self._send_episodes)
        self.take_episodes = shared.atomically(self._take_episodes)

    def _add(self, row: Any) -> Any:
        return self._shared.counters.scatter_add(tf.IndexedSlices(row, self._network.index)).op

    def _with_counters(self, vector: Any) -> tuple[Any, Any]:
        return tf.cast(vector, ON_THE_WIRE), self._shared.counters.read_value()

    def _pull(self) -> tuple[Any, Any]:
        """The parameters of `gradient_delay` updates ago. In the ring, they follow the newest ones."""
        if not (delay := self._layout.gradient_delay):
            return self._with_counters(self._network.slots["parameters"].read_value())
        updates = self._shared.counters.read_value()[self._network.index, COLUMN["updates"]]
        return self._with_counters(self._network.history.sparse_read((updates + 1) % (delay + 1)))

    def _push(self) -> tuple[Any, ...]:
        """The reply to a push is also a pull. Its vector is empty while the push's round waits for other hosts."""
        outcome, table = self._once(self._judge)
        is_unchanged = tf.equal(table[self._network.index, COLUMN["updates"]], self._sent.update)
        waits = is_unchanged & (self._layout.gradients_per_update is None)
        vector, table = after([table], self._pull)
        return outcome, vector[: tf.where(waits, 0, tf.size(vector))], table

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

    def _judge(self, row: Any) -> tuple[Any, Any, list[Any]]:
        """An accepted push waits in a sum, until all hosts' fresh pushes, or enough gradients, make an update."""
        sent, layout = self._sent, self._layout
        staleness = row[COLUMN["updates"]] - sent.update
        is_current = tf.equal(row[COLUMN["generation"]], sent.generation)
        outcome = tf.where(staleness > layout.max_staleness, Outcome.STALE, Outcome.ACCEPTED)
        outcome = tf.where(is_current, outcome, Outcome.SUPERSEDED)
        outcome = tf.where(tf.math.is_finite(tf.reduce_sum(self.rates)), outcome, Outcome.NOT_FINITE)
        accepted = tf.equal(outcome, Outcome.ACCEPTED)

        pending = row[COLUMN["pending"]]
        if layout.gradients_per_update:
            completes = accepted & (pending + sent.gradients >= layout.gradients_per_update)
        else:
            completes = self._ends_round(accepted & tf.equal(staleness, 0))
        applied = only_if(accepted, lambda: [self._apply(row, completes, staleness)])

        pushes = tf.cast(accepted, tf.int64)
        amounts = counts(
            updates=completes,
            pushes=pushes,
            staleness=(staleness + layout.gradient_delay) * pushes,
            pending=tf.where(completes, -pending, pushes * sent.gradients),
            last_gradients=tf.where(completes, pending + sent.gradients - row[COLUMN["last_gradients"]], 0),
            refused_stale=tf.equal(outcome, Outcome.STALE),
            refused_not_finite=tf.equal(outcome, Outcome.NOT_FINITE),
            refused_superseded=tf.equal(outcome, Outcome.SUPERSEDED),
        )
        return outcome, self._amounts + amounts, [applied]

    def _ends_round(self, is_fresh: Any) -> Any:
        """A stale push does not count, so a host that has fallen out of step falls in again with its next push."""
        variable = self._network.fresh_pushes
        fresh_pushes = variable.read_value() + tf.cast(is_fresh, tf.int64)
        ends = is_fresh & (fresh_pushes >= self._sent.hosts)
        return after([variable.assign(fresh_pushes * tf.cast(~ends, tf.int64), read_value=False)], lambda: ends)

    def _apply(self, row: Any, completes: Any, staleness: Any) -> Any:
        pending, pending_sum, vector = row[COLUMN["pending"]], self._network.pending_sum, _real(self.vector)
        if self._layout.pushes_steps or not self._layout.gradients_per_update:
            # Other learners have gone the same way meanwhile, so the whole of a stale push would overshoot.
            vector /= 1 + _real(tf.maximum(staleness, 0))
        total = _v1.cond(pending > 0, lambda: pending_sum.read_value() + vector, lambda: vector)
        return _v1.cond(
            completes,
            lambda: after(self._update(row, total / _real(pending + self._sent.gradients)), lambda: completes),
            lambda: after([pending_sum.assign(total, read_value=False)], lambda: completes),
        )

    def _update(self, row: Any, mean: Any) -> list[Any]:
        """Moves the parameters, and then their EMA."""
        network, update = self._network, row[COLUMN["updates"]] + 1
        parameters, average = network.slots["parameters"], network.slots["average"]
        if self._layout.pushes_steps:
            moved = _subtract(parameters, -1.0, mean)
        else:
            moved = self._descend(mean, step=_real(row[COLUMN["inherited_updates"]] + update))
        with tf.control_dependencies([moved]):
            newest = parameters.read_value()
        steps = [_subtract(average, self._rates.ema_step, average.read_value() - newest)]
        if delay := self._layout.gradient_delay:
            steps.append(network.history.scatter_update(tf.IndexedSlices(newest, update % (delay + 1))).op)
        return steps

    def _descend(self, gradient: Any, step: Any) -> Any:
        """`LocalOptimiser.step`, in TensorFlow's fused ops."""
        slots, rate = self._network.slots, self._rates.learning_rate
        parameters = slots["parameters"]
        if self._layout.optimizer == "adam":
            stepped = tf.raw_ops.ResourceApplyAdam(
                var=parameters.handle,
                m=slots["first_moment"].handle,
                v=slots["second_moment"].handle,
                beta1_power=BETA_1**step,
                beta2_power=0.0,  # a mean needs no correction for its start
                lr=rate,
                beta1=BETA_1,
                beta2=beta_2(step, tf.minimum, tf.maximum),
                epsilon=EPSILON,
                grad=gradient,
                use_nesterov=True,
            )
        else:
            stepped = _subtract(parameters, rate, gradient)
        with tf.control_dependencies([stepped]):
            front, back = tf.split(parameters.read_value(), [self._shared.decayed.read_value(), -1])
        kept = tf.maximum(1 - rate * self._rates.weight_decay, 0)
        return parameters.assign(tf.concat([front * kept, back], 0), read_value=False)

    def _send_episodes(self) -> Any:
        queue, episodes = self._network.episodes, self._amounts[COLUMN["episodes_queued"]]

        def enqueue(row: Any) -> tuple[Any, Any, list[Any]]:
            return tf.constant(Outcome.ACCEPTED), self._amounts, [queue.enqueue([self.message, episodes])]

        def refuse() -> Any:
            return tf.constant(Outcome.FULL), self._shared.counters.read_value()

        return _v1.cond(queue.size() < MAX_QUEUED_MESSAGES, lambda: self._once(enqueue), refuse)

    def _take_episodes(self) -> Any:
        """Also says how full the queue was. It never blocks: a blocked dequeue loses its batch if its client dies."""
        queue = self._network.episodes
        waiting = queue.size()
        messages, episodes = queue.dequeue_many(tf.minimum(waiting, _MESSAGES_PER_TAKE))
        counted = self._add(counts(episodes_taken=tf.reduce_sum(episodes)))
        return after([counted], lambda: (messages, waiting / MAX_QUEUED_MESSAGES, self._shared.counters.read_value()))
