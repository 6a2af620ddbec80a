"""The reception stands between rollout workers and the ps. It hands out weights, and queues checked episodes."""

import asyncio
import socket

from tdleaf.cluster.client.cluster_client import ClusterClient
from tdleaf.cluster.protocol import ProcessConfig
from tdleaf.cluster.rollouts.calls import Settings
from tdleaf.cluster.rollouts.desk import Desk
from tdleaf.cluster.rollouts.queue_client import QueueClient

_REPORT_SECONDS = 0.25


def run_reception(process: ProcessConfig, listener: socket.socket, start_positions: bytes) -> None:
    """Never returns: the `ClusterClient` ends the process."""
    cluster = ClusterClient(process, "reception")

    def settings() -> Settings:
        return Settings(cluster.plan.run, start_positions, seed=int(cluster.join().generate_state(1, "uint64")[0]))

    desk = Desk(cluster.config, [QueueClient(cluster, index) for index in range(cluster.config.population)], settings)

    async def serve() -> None:
        async with await asyncio.start_unix_server(desk.serve, sock=listener, backlog=1024):
            while True:
                cluster.guests, cluster.credits = desk.heartbeats(), dict(desk.credits)
                await asyncio.sleep(_REPORT_SECONDS)

    asyncio.run(serve())
