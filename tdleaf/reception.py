"""The reception stands between rollout workers and the ps. It hands out weights, and queues checked games."""

import asyncio
import contextlib
import dataclasses
import socket
import time
import zlib

import numpy as np

from tdleaf.agents.networks import parameters_of
from tdleaf.agents.schedule import LAG_SHARE
from tdleaf.cluster.client.session import RunEnded, Session, monitored_session
from tdleaf.cluster.client.shards import Shards, new_header
from tdleaf.cluster.protocol import ChiefState, Outcome, ProcessConfig, Queued, encode
from tdleaf.cluster.rollouts.calls import Edition, Settings
from tdleaf.cluster.rollouts.desk import Desk, Published
from tdleaf.cluster.rollouts.referee import Referee
from tdleaf.cluster.start import Start
from tdleaf.nn.weights_file import decode_weights, encode_weights
from tdleaf.runs.counters import Counters
from tdleaf.runs.start_positions import decode_start_positions
from tdleaf.system.processes import leave
from tdleaf.system.shared_state import SharedState

_CHECK_SECONDS = 0.1
_MAX_LAG_UPDATES = 500
_REPORT_SECONDS = 0.25


class QueueClient:
    def __init__(self, session: Session, index: int) -> None:
        self._session = session
        self._shards = Shards(session, index)
        self._parameters = parameters_of(session.config)
        self._published = self._publish(0)
        self._checked_at = 0.0

    def latest(self) -> Published:
        if time.monotonic() - self._checked_at > _CHECK_SECONDS:
            self._checked_at = time.monotonic()
            (now,), then = self._shards.call_first("read_counters"), self._published.counters
            lag = now.since(then)
            has_moved = lag.updates > _MAX_LAG_UPDATES or lag.positions >= LAG_SHARE * now.experience
            if (lag.updates and has_moved) or now.generation != then.generation:
                self._published = self._publish(self._published.edition.number + 1)
        return self._published

    def _publish(self, number: int) -> Published:
        """Half precision halves the traffic. Games are then played again with those same rounded weights."""
        average, counters = self._shards.pull_average()
        weights = self._parameters.weights(average)
        halves = {name: tensor.astype(np.float16) for name, tensor in weights.tensors.items()}
        data = encode_weights(dataclasses.replace(weights, tensors=halves))
        edition = Edition(number, zlib.compress(data, level=1), self._shards.config_at(counters))
        return Published(edition, decode_weights(data, "The network on the ps"), counters)

    def enqueue(self, queued: Queued, games: int, cpu_us: int) -> Outcome:
        counts = Counters(episodes_queued=games, cpu_us=cpu_us, bytes=len(queued.transcript))
        header = [*new_header(), *Counters.total([counts, self._session.time_since_last_asked()]).row()]
        outcome = Outcome(self._shards.call_first("send_episodes", header=header, message=encode(queued))[0])
        if outcome == Outcome.CLOSED:  # leave the cores to the last rating
            time.sleep(1)
        return outcome


def run_reception(
    process: ProcessConfig, start: Start, listener: socket.socket, chief: SharedState[ChiefState]
) -> None:
    with monitored_session(process, "reception") as session:
        config = session.config
        desk = Desk(
            config,
            queues=[QueueClient(session, index) for index in range(config.population)],
            settings=lambda: Settings(session.plan.run, start.start_positions, session.new_seed()),
            referee=Referee(config, decode_start_positions(start.start_positions)) if start.can_check_games else None,
        )
        asyncio.run(_serve(session, desk, listener, chief))


async def _serve(session: Session, desk: Desk, listener: socket.socket, chief: SharedState[ChiefState]) -> None:
    """The chief's state says who is set aside. Its orders say so later, and a new reception must know at once."""

    async def serve_guest(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(RunEnded):
            await desk.serve(reader, writer)

    server = await asyncio.start_unix_server(serve_guest, sock=listener, backlog=1024, start_serving=False)
    while not session.should_stop():
        desk.keep_out((chief.read() or ChiefState()).set_aside)
        await server.start_serving()
        session.guests, session.credits, session.set_aside = desk.heartbeats(), dict(desk.credits), list(desk.set_aside)
        await asyncio.sleep(_REPORT_SECONDS)
    leave(0)  # without waiting for the guests to hang up
