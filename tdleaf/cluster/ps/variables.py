"""What lives on a ps task. Every role builds the same variables and queues by name, and so shares them.

A network is one flat vector, and each task holds one shard of it. All tasks have the same graph, and each has its own
lock and counters, so no task waits for another. The first task also carries the run's messages.
"""

from typing import Any

import tensorflow as tf

from tdleaf.cluster.protocol import Layout
from tdleaf.nn.training_state import SLOTS
from tdleaf.runs.counters import COUNTER_NAMES

_v1 = tf.compat.v1
COLUMN = {name: index for index, name in enumerate(COUNTER_NAMES)}
RECEIPTS = 1 << 14  # a message sent again after this many others would not be recognised
QUEUE_CAPACITY = 4096  # never reached, so that no enqueue blocks: each checks a lower limit first
ON_THE_WIRE = tf.bfloat16  # of the vectors that learners pull and push


def read_plan() -> Any:
    """The one value that a client can fetch knowing nothing but the address."""
    handle = tf.raw_ops.VarHandleOp(dtype=tf.string, shape=[], shared_name="plan")
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.string)


def _variable(name: str, shape: list[int | None], dtype: Any) -> Any:
    """A length of None is the shard's, which the chief sets when it fills the task."""
    empty = [length or 0 for length in shape]
    return _v1.Variable(lambda: tf.zeros(empty, dtype), name=name, shape=shape, use_resource=True, trainable=False)


def _queue(name: str, *dtypes: Any) -> Any:
    return tf.queue.FIFOQueue(QUEUE_CAPACITY, dtypes, shapes=[[]] * len(dtypes), shared_name=name, name=name)


class NetworkVariables:
    def __init__(self, index: int) -> None:
        self.index = index
        self.slots = {slot: _variable(f"net{index}/{slot}", [None], tf.float32) for slot in SLOTS}
        self.pending_sum = _variable(f"net{index}/pending_sum", [None], tf.float32)  # toward the next update
        self.fresh_pushes = _variable(f"net{index}/fresh_pushes", [], tf.int64)  # in that sum
        # With `gradient_delay`, this ring holds the parameters after each of the latest updates.
        self.history = _variable(f"net{index}/history", [None, None], tf.float32)
        self.episodes = _queue(f"net{index}_episodes", tf.string, tf.int64)  # a message, and how many it holds


class Variables:
    def __init__(self, layout: Layout) -> None:
        self.plan = _variable("plan", [], tf.string)
        self.orders = _variable("orders", [], tf.string)
        self.start_positions = _variable("start_positions", [], tf.string)
        self.counters = _variable("counters", [layout.population, len(COUNTER_NAMES)], tf.int64)
        # Nothing is counted or applied once the networks have `limit` positions between them.
        self.limit = _variable("limit", [], tf.int64)
        self.decayed = _variable("decayed", [], tf.int64)  # weight decay applies to so many at the shard's front
        self.joins = _variable("joins", [4], tf.int64)  # of each role that needs seeds
        self.receipts = _variable("receipts", [RECEIPTS], tf.int64)  # a ring of the latest messages' ids
        self.next_receipt = _variable("next_receipt", [], tf.int64)
        self.heartbeats = _queue("heartbeats", tf.string)
        self.rating_jobs = _queue("rating_jobs", tf.string)
        self.networks = [NetworkVariables(index) for index in range(layout.population)]
        self._section = tf.CriticalSection(shared_name="section")

    def atomically(self, steps: Any) -> Any:
        """Runs `steps()` while no other client's do on this task. The section is released if its holder dies."""
        return self._section.execute(steps, exclusive_resource_access=False)
