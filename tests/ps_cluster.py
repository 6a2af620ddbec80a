"""Drives a real ps by hand, in place of a chief and a worker."""

import numpy as np
from support import eventually

from tdleaf.cluster.protocol import Layout, Orders, Plan, RunInfo, encode
from tdleaf.cluster.ps.environment import load_tensorflow
from tdleaf.config.settings import Config
from tdleaf.nn.training_state import SLOTS
from tdleaf.runs.counters import COUNTER_NAMES

load_tensorflow()
from tdleaf.cluster.ps.connection import Connection, Lost, rows  # noqa: E402

SIZE = 20_000


class Cluster:
    """A freshly zeroed network on two shards, and a worker's connection to it."""

    def __init__(self, address, leases=1, group=1, limit=10**9, size=SIZE, **settings):
        config = Config(**{"optimizer": "sgd", "mode": "replay"} | settings)
        shared = {name: getattr(config, name) for name in ("optimizer", "max_staleness", "gradient_delay")}
        layout = Layout(population=1, shards=2, size=size, decayed=size // 4, **shared)
        self.address = address
        self.plan = Plan(run=RunInfo(name="r", id="id", config=config, shards=2), layout=layout)
        self.chief = Connection(address, self.plan, "chief")
        steps = self.chief.chief
        self.control = {steps.orders: encode(Orders()), steps.limit: limit, steps.leases: leases, steps.group: group}
        self.feeds = self.control | {
            steps.plan: encode(self.plan),
            steps.start_positions: b"",
            steps.counters: [[0] * len(COUNTER_NAMES)],
        }
        self.feeds |= {steps.slots[0][slot]: np.zeros(size) for slot in SLOTS}
        eventually(self._is_up)
        self.chief.open()
        self.chief.run(steps.restore, self.feeds)
        self.worker, self._ids = self.client(), iter(range(1, 10**6))

    def _is_up(self):
        try:
            self.chief.restore_if_empty(lambda: self.feeds)
        except Lost:
            return False
        return True

    def client(self):
        connection = Connection(self.address, self.plan, "worker")
        connection.open()
        return connection

    def state(self):
        slots, table = self.chief.run(self.chief.chief.read_all)
        return slots[0], rows(table)[0]

    def send(
        self,
        step="push",
        gradient=-1,
        id=None,
        update=0,
        generation=0,
        lease=0,
        rates=(1, 0, 1),
        client=None,
        is_steps=False,
        **counts,
    ):
        steps = (client := client or self.worker).networks[0]
        header = [
            id or next(self._ids),
            update,
            generation,
            lease,
            is_steps,
            *(counts.get(name, 0) for name in COUNTER_NAMES),
        ]
        feeds = {
            steps.header: header,
            steps.vector: np.broadcast_to(gradient, self.plan.layout.size),
            steps.rates: rates,
            steps.message: b"m",
        }
        return client.run(getattr(steps, step), feeds)[0]
