"""The reception stands between rollout workers and the ps. It hands out weights, and queues checked games."""

import asyncio
import socket

from tdleaf.cluster.client.session import Session, monitored_session
from tdleaf.cluster.protocol import ProcessConfig
from tdleaf.cluster.rollouts.calls import Settings
from tdleaf.cluster.rollouts.desk import Desk
from tdleaf.cluster.rollouts.queue_client import QueueClient
from tdleaf.cluster.rollouts.referee import Referee
from tdleaf.runs.start_positions import decode_start_positions
from tdleaf.system.processes import leave

_REPORT_SECONDS = 0.25


def run_reception(process: ProcessConfig, listener: socket.socket, start_positions: bytes, can_check: bool) -> None:
    with monitored_session(process, "reception") as session:
        config = session.config
        desk = Desk(
            config,
            queues=[QueueClient(session, index) for index in range(config.population)],
            settings=lambda: Settings(session.plan.run, start_positions, session.new_seed()),
            referee=Referee(config, decode_start_positions(start_positions)) if can_check else None,
        )
        asyncio.run(_serve(session, desk, listener))


async def _serve(session: Session, desk: Desk, listener: socket.socket) -> None:
    await asyncio.start_unix_server(desk.serve, sock=listener, backlog=1024)
    while not session.should_stop():
        desk.keep_out(session.orders.set_aside)
        session.guests, session.credits, session.set_aside = desk.heartbeats(), dict(desk.credits), list(desk.set_aside)
        await asyncio.sleep(_REPORT_SECONDS)
    leave(0)  # without waiting for the guests to hang up
