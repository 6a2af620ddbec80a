"""What lives on the ps. Every role builds the same variables and queues by name, and so shares them."""

import itertools
from typing import Any

import numpy as np
import tensorflow as tf

from tdleaf.cluster.protocol import MAX_LEASES, Layout
from tdleaf.nn.training_state import SLOTS
from tdleaf.runs.counters import COUNTER_NAMES

_v1 = tf.compat.v1
COLUMN = {name: index for index, name in enumerate(COUNTER_NAMES)}
SUMS = ("summed_gradients", "summed_steps")  # of the pushes that wait for the next update
RECEIPTS = 1 << 14  # a message sent again after this many others would not be recognised
QUEUE_CAPACITY = 4096  # never reached, so that no enqueue blocks: each checks a lower limit first


def read_plan() -> Any:
    """The one value that a client can fetch knowing nothing but the address."""
    with tf.device("/job:ps/task:0"):
        handle = tf.raw_ops.VarHandleOp(dtype=tf.string, shape=[], shared_name="plan")
        return tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.string)


def placement(shards: int) -> Any:
    """A variable named `...shard3` goes to ps task 3; all else goes to task 0."""

    def task(operation: Any) -> int:
        return int(operation.name.rpartition("/shard")[2]) if "/shard" in operation.name else 0

    return _v1.train.replica_device_setter(ps_tasks=shards, worker_device="/job:ps/task:0", ps_strategy=task)


def _variable(name: str, shape: list[int], dtype: Any) -> Any:
    return _v1.Variable(lambda: tf.zeros(shape, dtype), name=name, use_resource=True, trainable=False)


def _queue(name: str, *dtypes: Any) -> Any:
    return tf.queue.FIFOQueue(QUEUE_CAPACITY, dtypes, shapes=[[]] * len(dtypes), shared_name=name, name=name)


class NetworkVariables:
    """Each slot is a flat vector, cut into one shard for each ps task."""

    def __init__(self, layout: Layout, index: int) -> None:
        self.index = index
        self.edges = np.linspace(0, layout.size, layout.shards + 1).astype(int).tolist()
        self.sizes = [end - start for start, end in itertools.pairwise(self.edges)]
        prefix = f"net{index}/size{layout.size}"
        self.shards = {
            slot: [_variable(f"{prefix}/{slot}/shard{at}", [size], tf.float32) for at, size in enumerate(self.sizes)]
            for slot in (*SLOTS, *SUMS)
        }
        self.lease_ends = _variable(f"net{index}/lease_ends", [MAX_LEASES], tf.float64)
        # With `gradient_delay`, this ring holds the parameters after each of the latest updates.
        kept = layout.gradient_delay + 1 if layout.gradient_delay else 0
        self.history = _variable(f"{prefix}/history_{kept}", [kept, layout.size], tf.float32)
        self.turns = _queue(f"net{index}_turns", tf.bool)
        self.episodes = _queue(f"net{index}_episodes", tf.string, tf.int64)  # a message, and how many it holds

    def read(self, slot: str) -> Any:
        return tf.concat([shard.read_value() for shard in self.shards[slot]], 0)


class Variables:
    def __init__(self, layout: Layout) -> None:
        self.plan = _variable("plan", [], tf.string)
        self.orders = _variable("orders", [], tf.string)
        self.start_positions = _variable("start_positions", [], tf.string)
        self.counters = _variable("counters", [layout.population, len(COUNTER_NAMES)], tf.int64)
        # Nothing is counted or applied once the networks have `limit` positions between them.
        self.limit = _variable("limit", [], tf.int64)
        self.leases = _variable("leases", [], tf.int64)  # that each network may have out at once
        self.group = _variable("group", [], tf.int64)  # pushes that make one update
        self.joins = _variable("joins", [4], tf.int64)  # of each role that needs seeds
        self.receipts = _variable("receipts", [RECEIPTS], tf.int64)  # a ring of the latest messages' ids
        self.next_receipt = _variable("next_receipt", [], tf.int64)
        self.heartbeats = _queue("heartbeats", tf.string)
        self.rating_jobs = _queue("rating_jobs", tf.string)
        self.networks = [NetworkVariables(layout, index) for index in range(layout.population)]
        self._section = tf.CriticalSection(shared_name="section")

    def atomically(self, steps: Any) -> Any:
        """Runs `steps()` while no other client's do. The section is released if its holder dies."""
        return self._section.execute(steps, exclusive_resource_access=False)
