"""The reception's desk answers rollout workers. Nothing that a worker sends gets past it unchecked.

All checks run in one thread, and each call waits its turn. So guests can take at most one of the chief's cores.
"""

import asyncio
import collections
import contextlib
import logging
import secrets
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from tdleaf.agents.episode import Episode
from tdleaf.agents.game_kinds import kind_of
from tdleaf.agents.transcripts import BadTranscript
from tdleaf.cluster.gate.sockets import Stream
from tdleaf.cluster.protocol import Heartbeat, Outcome, Totals
from tdleaf.cluster.rollouts import calls
from tdleaf.config.settings import Config
from tdleaf.nn.weights import Weights
from tdleaf.runs.counters import Counters

_log = logging.getLogger(__name__)
Result = TypeVar("Result")
_EDITIONS_KEPT = 2  # a worker plays its next games while its last ones are on their way
_WEIGHT_BYTES_PER_SECOND = 50_000  # for each process on another host
# One invitation's rate limits. They are several times what a host with 128 cores needs.
_CALLS_PER_SECOND, _POSITIONS_PER_SECOND, _NODES_PER_SECOND, _BYTES_PER_SECOND = 4000, 1e7, 1e9, 2e7


@dataclass(frozen=True)
class Published:
    """An edition of a network, with the weights that it holds and the counters at which they were read."""

    edition: calls.Edition
    weights: Weights
    counters: Counters


class Queue(Protocol):
    def latest(self) -> Published: ...

    def enqueue(self, episodes: Sequence[Episode], played_by: Published, cpu_us: int, size_bytes: int) -> Outcome: ...


@dataclass(eq=False)
class _Visit:
    """One connection, which is one worker process. The dictionaries are by network."""

    guest: calls.Guest
    stream: Stream
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    began_at: float = field(default_factory=time.monotonic)
    editions: dict[int, list[Published]] = field(default_factory=dict)
    weights_due: dict[int, float] = field(default_factory=dict)
    positions: int = 0
    cpu_us: int = 0


class Desk:
    """`settings` gives each worker a seed of its own."""

    def __init__(self, config: Config, queues: Sequence[Queue], settings: Callable[[], calls.Settings]) -> None:
        self.credits = collections.Counter[str]()
        self._queues = queues
        self._settings = settings
        self._transcripts = kind_of(config.game).transcripts(config)
        self._thread = ThreadPoolExecutor(1)
        self._visits: set[_Visit] = set()
        self._set_aside: dict[str, str] = {}  # the reason, by guest
        self._busy_until: dict[str, float] = {}  # by volunteer

    def heartbeats(self) -> list[Heartbeat]:
        return [
            Heartbeat(
                id=visit.id,
                role="rollout",
                host=visit.guest.host,
                launch_id=visit.guest.id,
                is_local=visit.guest.is_local,
                clock=time.monotonic(),
                totals=Totals(positions=visit.positions),
            )
            for visit in self._visits
        ]

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        stream = reader, writer
        with contextlib.closing(writer), contextlib.suppress(EOFError, OSError):
            visit = _Visit(await calls.read(stream, calls.Guest), stream)
            try:
                while visit.guest.id not in self._set_aside:
                    await self._answer(visit, await self._next_call(visit))
            except BadTranscript as fault:
                if visit.guest.is_local:  # the worker connects again, so one slip does not end the run
                    return _log.warning("A worker here sent %s. Those episodes are dropped.", fault)
                if visit.guest.id not in self._set_aside:
                    self._set_aside[visit.guest.id] = str(fault)
                    _log.warning("Set %s aside, because it sent %s.", visit.guest.host, fault)
            finally:
                self._visits.discard(visit)
            await calls.write(stream, calls.Refusal(self._set_aside[visit.guest.id]))
            await asyncio.sleep(1)  # the gate drops what it has not yet forwarded when this end closes

    async def _next_call(self, visit: _Visit) -> calls.Call:
        try:
            call = await calls.read(visit.stream, calls.Call, self._transcripts.most_bytes)
        except ValueError as error:
            raise BadTranscript(str(error)) from error
        if getattr(call, "network", 0) >= len(self._queues):
            raise BadTranscript("a call for a network that the run does not have")
        return call

    async def _in_turn(self, work: Callable[..., Result], *arguments: object) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)

    async def _answer(self, visit: _Visit, call: calls.Call) -> None:
        reply: calls.Settings | calls.Edition | calls.Receipt
        if isinstance(call, calls.AskSettings):
            reply = await self._in_turn(self._settings)
        elif isinstance(call, calls.AskWeights):
            reply = await self._hand_out_weights(visit, call.network)
        else:
            reply = await self._receive(visit, call)
        size_bytes = await calls.write(visit.stream, reply)
        await self._limit_rate(visit.guest, 1 / _CALLS_PER_SECOND + size_bytes / _BYTES_PER_SECOND)

    async def _hand_out_weights(self, visit: _Visit, network: int) -> calls.Edition:
        """The pause before the next edition starts short, because a young network changes fast."""
        latest, now = await self._in_turn(self._queues[network].latest), time.monotonic()
        visit.editions[network] = [*visit.editions.get(network, []), latest][-_EDITIONS_KEPT:]
        full_pause = len(self._queues) * len(latest.edition.weights) / _WEIGHT_BYTES_PER_SECOND
        pause = min(full_pause, max((now - visit.began_at) / 2, full_pause / 8))
        visit.weights_due[network] = now + (0 if visit.guest.is_local else pause)
        self._visits.add(visit)
        return latest.edition

    async def _receive(self, visit: _Visit, call: calls.SendEpisodes) -> calls.Receipt:
        held, queue = visit.editions.get(call.network, []), self._queues[call.network]
        played_by = next((each for each in held if each.edition.number == call.edition), None)
        if not played_by:
            raise BadTranscript("episodes of a network that it was not given")
        episodes = await self._in_turn(self._transcripts.read, call.transcript, played_by.weights)
        positions, nodes = sum(map(len, episodes)), played_by.edition.config.nodes or 0
        await self._limit_rate(visit.guest, positions * max(nodes / _NODES_PER_SECOND, 1 / _POSITIONS_PER_SECOND))

        cpu_us = min(call.cpu_us, round(1e6 * (time.monotonic() - visit.began_at)) - visit.cpu_us)
        visit.cpu_us += cpu_us
        sending = queue.enqueue, episodes, played_by, cpu_us, len(call.transcript)
        while (outcome := await self._in_turn(*sending)) == Outcome.FULL:
            if visit.stream[0].at_eof():
                raise EOFError
            await asyncio.sleep(max(len(self._visits) / 50, 0.1))
        if outcome == Outcome.CLOSED:  # leave the cores to the last rating
            await asyncio.sleep(1)
        else:
            visit.positions += positions
            if visit.guest.is_volunteer:
                self.credits[visit.guest.host] += positions
        is_due = time.monotonic() >= visit.weights_due[call.network]
        return calls.Receipt(has_new_weights=is_due and await self._in_turn(queue.latest) is not held[-1])

    async def _limit_rate(self, guest: calls.Guest, seconds: float) -> None:
        """All of a volunteer's calls share one clock, on which each takes at least so many `seconds`."""
        if guest.is_volunteer:
            now = time.monotonic()
            self._busy_until[guest.id] = max(self._busy_until.get(guest.id, now), now) + seconds
            await asyncio.sleep(self._busy_until[guest.id] - now)
