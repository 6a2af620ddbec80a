"""The reception's desk answers rollout workers. Nothing that a worker sends gets past it unchecked.

Transcripts are read, and games are played again, in a pool of threads. The engine releases Python's global lock, so
the checks use as many cores as the volunteers need.
"""

import asyncio
import collections
import contextlib
import logging
import secrets
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from tdleaf.agents.experience import LEAST_TRANSCRIPT_POSITIONS, MOST_TRANSCRIPT_POSITIONS, TRANSCRIPT_POSITIONS
from tdleaf.agents.game_kinds import kind_of
from tdleaf.agents.transcripts import BadTranscript
from tdleaf.cluster.gate.messages import receive, send
from tdleaf.cluster.gate.sockets import Stream
from tdleaf.cluster.protocol import Heartbeat, Outcome, Queued, Totals
from tdleaf.cluster.rollouts import calls
from tdleaf.cluster.rollouts.referee import Conditions, Record, Referee
from tdleaf.config.settings import Config
from tdleaf.nn.weights import Weights
from tdleaf.runs.counters import Counters
from tdleaf.system.processes import usable_cores

_log = logging.getLogger(__name__)
Result = TypeVar("Result")

_EDITIONS_KEPT = 2  # a worker plays its next games while its last ones are on their way
_WEIGHT_BYTES_PER_SECOND = 50_000  # for each process on another host
_BUSY_SECONDS = 5
_POSITIONS_PER_VISIT = 256  # more workers send longer transcripts, so that the desk gets no more of them
_SLOWEST_CORE = 4  # a volunteer's games count for at most so many times the CPU time that they take here
_SETTLING_SECONDS = 3  # a worker's share of a core is measured over at least this long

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

    def enqueue(self, queued: Queued, games: int, cpu_us: int) -> Outcome: ...


@dataclass(eq=False)
class _Visit:
    """One connection, which is one worker process. The dictionaries are by network."""

    guest: calls.Guest
    stream: Stream
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    began_at: float = field(default_factory=time.monotonic)
    editions: dict[int, list[Published]] = field(default_factory=dict)
    weights_due: dict[int, float] = field(default_factory=dict)
    seed: int | None = None
    games: int = 0
    positions: int = 0
    cpu_us: int = 0
    worked_at: float = 0  # when it last had games that had passed the checks
    delivery_seconds: float = 0  # that its last games took to play and send

    def heartbeat(self) -> Heartbeat:
        now = time.monotonic()
        return Heartbeat(
            id=self.id,
            role="rollout",
            host=self.guest.host,
            launch_id=self.guest.id,
            is_local=self.guest.is_local,
            clock=now,
            totals=Totals(positions=self.positions),
            cores=self.cpu_us / 1e6 / max(now - self.began_at, _SETTLING_SECONDS),
            silent_seconds=now - self.worked_at,
            delay_seconds=self.delivery_seconds,
        )


class Desk:
    """`settings` gives each worker a seed of its own. Without a `referee`, volunteers' games are taken on trust."""

    def __init__(
        self, config: Config, queues: Sequence[Queue], settings: Callable[[], calls.Settings], referee: Referee | None
    ) -> None:
        self.credits = collections.Counter[str]()
        self.set_aside: dict[str, str] = {}  # the reason, by guest
        self._has_rivals = config.opponents == "peers"
        self._queues = queues
        self._settings = settings
        self._referee = referee
        self._transcripts = kind_of(config.game).transcripts(config)
        self._ps_thread = ThreadPoolExecutor(1)
        self._checkers = ThreadPoolExecutor(max(usable_cores() // 2, 1))  # the trainers need the other cores
        self._visits: set[_Visit] = set()  # only those that have sent games
        self._records: dict[str, Record] = collections.defaultdict(Record)  # by volunteer
        self._busy_until: dict[str, float] = {}  # by volunteer

    def heartbeats(self) -> list[Heartbeat]:
        return [visit.heartbeat() for visit in self._visits]

    def keep_out(self, guests: Collection[str]) -> None:
        """For those whom an earlier reception has set aside."""
        self.set_aside = dict.fromkeys(guests, "games that failed a check") | self.set_aside

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        stream = reader, writer
        with contextlib.closing(writer), contextlib.suppress(OSError):
            visit = _Visit(guest := await receive(stream, calls.Guest), stream)
            try:
                while guest.id not in self.set_aside:
                    await self._answer(visit, await self._next_call(visit))
            except BadTranscript as fault:
                if guest.is_local:  # the worker connects again, so one slip does not end the run
                    return _log.warning("A worker here sent %s. Those episodes are dropped.", fault)
                if guest.id not in self.set_aside:
                    self.set_aside[guest.id] = str(fault)
                    self.credits[guest.host] = 0
                    _log.warning("Set %s aside, because it sent %s. Its samples are removed.", guest.host, fault)
            finally:
                self._visits.discard(visit)
            await send(stream, calls.Refusal(self.set_aside[guest.id]))
            await asyncio.sleep(1)  # the gate drops what it has not yet forwarded when this end closes

    async def _next_call(self, visit: _Visit) -> calls.Call:
        try:
            call = await receive(visit.stream, calls.Call, self._transcripts.most_bytes)
        except ValueError as error:
            raise BadTranscript(str(error)) from error
        if getattr(call, "network", 0) >= len(self._queues):
            raise BadTranscript("a call for a network that the run does not have")
        return call

    async def _on_the_ps(self, work: Callable[..., Result], *arguments: object) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._ps_thread, work, *arguments)

    async def _answer(self, visit: _Visit, call: calls.Call) -> None:
        async def say_busy() -> None:
            while True:
                await asyncio.sleep(_BUSY_SECONDS)
                with contextlib.suppress(OSError):
                    await send(visit.stream, calls.Busy())

        reply: calls.Settings | calls.Edition | calls.Receipt
        saying_busy = asyncio.create_task(say_busy())
        try:
            if isinstance(call, calls.AskSettings):
                reply = await self._hand_out_settings(visit)
            elif isinstance(call, calls.AskWeights):
                reply = await self._hand_out_weights(visit, call.network)
            else:
                reply = await self._receive(visit, call)
        finally:
            saying_busy.cancel()
        size_bytes = await send(visit.stream, reply)
        await self._limit_rate(visit.guest, 1 / _CALLS_PER_SECOND + size_bytes / _BYTES_PER_SECOND)

    async def _hand_out_settings(self, visit: _Visit) -> calls.Settings:
        settings = await self._on_the_ps(self._settings)
        visit.seed, visit.games = settings.seed, 0
        return settings

    async def _hand_out_weights(self, visit: _Visit, network: int) -> calls.Edition:
        """The pause before the next edition starts short, because a young network changes fast."""
        latest, now = await self._on_the_ps(self._queues[network].latest), time.monotonic()
        visit.editions[network] = [*visit.editions.get(network, []), latest][-_EDITIONS_KEPT:]
        full_pause = len(self._queues) * len(latest.edition.weights) / _WEIGHT_BYTES_PER_SECOND
        pause = min(full_pause, max((now - visit.began_at) / 2, full_pause / 8))
        visit.weights_due[network] = now + (0 if visit.guest.is_local else pause)
        return latest.edition

    def _players(self, visit: _Visit, call: calls.SendGames) -> list[Published]:
        held = {(network, each.edition.number): each for network, own in visit.editions.items() for each in own}
        if len(call.players) != 1 + self._has_rivals or not all(player in held for player in call.players):
            raise BadTranscript("games of a network that it was not given")
        return [held[player] for player in call.players]

    def _check(self, visit: _Visit, call: calls.SendGames, players: list[Published]) -> tuple[int, int, int]:
        """Returns the games, the positions, and the microseconds of CPU time that they count for."""
        if visit.seed is None or call.first_game != visit.games:
            raise BadTranscript("games that it had sent before, or was not asked for")
        games = self._transcripts.read(call.transcript)
        cpu_us = min(call.cpu_us, round(1e6 * (time.monotonic() - visit.began_at)) - visit.cpu_us)
        if self._referee and visit.guest.is_volunteer:
            conditions = Conditions(
                seed=visit.seed,
                first_game=call.first_game,
                config=players[0].edition.config,
                weights=players[0].weights,
                rival=players[1].weights if self._has_rivals else None,
            )
            self._referee.check(games, conditions, record := self._records[visit.guest.id])
            cpu_us = min(cpu_us, round(_SLOWEST_CORE * 1e6 * games.positions * record.seconds / record.positions))
        return len(games), games.positions, cpu_us

    async def _receive(self, visit: _Visit, call: calls.SendGames) -> calls.Receipt:
        guest, players, network = visit.guest, self._players(visit, call), call.players[0][0]
        visit.delivery_seconds = time.monotonic() - (visit.worked_at or visit.began_at)
        loop, queue, played_at = asyncio.get_running_loop(), self._queues[network], players[0].counters
        games, positions, cpu_us = await loop.run_in_executor(self._checkers, self._check, visit, call, players)
        visit.games += games
        visit.cpu_us += cpu_us
        visit.worked_at = time.monotonic()
        self._visits.add(visit)
        nodes = players[0].edition.config.nodes or 0
        await self._limit_rate(guest, positions * max(nodes / _NODES_PER_SECOND, 1 / _POSITIONS_PER_SECOND))

        queued = Queued(
            transcript=call.transcript, update=played_at.updates, generation=played_at.generation, source=guest.id
        )
        while (outcome := await self._on_the_ps(queue.enqueue, queued, games, cpu_us)) == Outcome.FULL:
            if visit.stream[0].at_eof():
                raise ConnectionResetError
            await asyncio.sleep(max(len(self._visits) / 500, 0.1))
            visit.worked_at = time.monotonic()
        if outcome != Outcome.CLOSED and guest.id not in self.set_aside:
            visit.positions += positions
            if guest.is_volunteer:
                self.credits[guest.host] += positions

        is_due = time.monotonic() >= visit.weights_due[network]
        has_new_weights = is_due and await self._on_the_ps(queue.latest) is not visit.editions[network][-1]
        least = LEAST_TRANSCRIPT_POSITIONS if guest.is_local else TRANSCRIPT_POSITIONS  # which hide a round trip
        wanted = max(_POSITIONS_PER_VISIT * len(self._visits), least)
        return calls.Receipt(has_new_weights, min(wanted, MOST_TRANSCRIPT_POSITIONS))

    async def _limit_rate(self, guest: calls.Guest, seconds: float) -> None:
        """All of a volunteer's calls share one clock, on which each takes at least so many `seconds`."""
        if guest.is_volunteer:
            now = time.monotonic()
            self._busy_until[guest.id] = max(self._busy_until.get(guest.id, now), now) + seconds
            await asyncio.sleep(self._busy_until[guest.id] - now)
