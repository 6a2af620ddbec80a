"""Drives real ps tasks by hand, in place of a chief and a worker."""

import itertools

import numpy as np
from support import eventually

from tdleaf.cluster.protocol import Header, Layout, Orders, Plan, Rates, RunInfo, encode
from tdleaf.cluster.ps.environment import load_tensorflow
from tdleaf.config.settings import Config
from tdleaf.nn.training_state import cold_slots
from tdleaf.runs.counters import Counters

load_tensorflow()
from tdleaf.cluster.control.checkpointing import read_slots, restore_feeds  # noqa: E402
from tdleaf.cluster.ps.connection import Connection, Lost, rows  # noqa: E402

SIZE = 20_001


class Cluster:
    """A freshly zeroed network on two shards, and a worker's connection to it. `settings` are fields of `Layout`."""

    def __init__(self, addresses, limit=10**9, **settings):
        usual = {"optimizer": "sgd", "max_staleness": 8, "gradients_per_update": 1, "decayed": 3 * SIZE // 4}
        layout = Layout(population=1, shards=2, size=SIZE, **usual | settings)
        self.addresses = addresses
        self.plan = Plan(run=RunInfo(name="r", id="id", config=Config(), shards=2), layout=layout)
        self.chief = Connection(addresses, self.plan, "chief")
        steps = self.chief.chief
        shared = {steps.orders: encode(Orders()), steps.limit: limit, steps.plan: encode(self.plan)}
        by_task = restore_feeds(self.chief, [cold_slots(np.zeros(SIZE))], [Counters()])
        self.feeds = [own | shared | {steps.start_positions: b""} for own in by_task]
        eventually(self._is_up)
        self.chief.open()
        self.chief.run_on_all(steps.restore, self.feeds.__getitem__)
        self.worker, self._ids = self.client(), itertools.count(1)

    def _is_up(self):
        try:
            self.chief.restore_if_empty(lambda: self.feeds)
        except Lost:
            return False
        return True

    def client(self):
        connection = Connection(self.addresses, self.plan, "worker")
        connection.open()
        return connection

    def state(self):
        slots, table = read_slots(self.chief)
        return slots[0], rows(table)[0]

    def send(
        self,
        step="push",
        gradient=-1,
        id=None,
        gradients=1,
        update=0,
        generation=0,
        hosts=1,
        rates=(1, 0, 1),
        client=None,
        **counts,
    ):
        """Returns the outcome, on which the tasks must agree. `pulled` is then what a push has brought back."""
        steps, vector = (client := client or self.worker).networks[0], np.broadcast_to(np.float32(gradient), SIZE)
        with np.errstate(all="ignore"):
            feeds = {
                steps.header: [
                    *Header(id or next(self._ids), gradients, update, generation, hosts),
                    *Counters(**counts).row(),
                ],
                steps.rates: Rates(*rates, squared_norm=np.dot(vector, vector)),
                steps.message: b"m",
            }
        slices = self.plan.layout.slices
        replies = client.run_on_all(getattr(steps, step), lambda task: feeds | {steps.vector: vector[slices[task]]})
        self.pulled = np.concatenate([reply[1] for reply in replies]).astype(float)
        (outcome,) = {reply[0] for reply in replies}
        return outcome
