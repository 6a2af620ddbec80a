"""A rollout worker plays, and sends its episodes to the reception. A trainer then learns from them.

Volunteers run this code, and so do the workers of replay mode. It needs no TensorFlow, and trusts no chief with code.
"""

import asyncio
import contextlib
import functools
import itertools
import logging
import time
import zlib
from typing import Any

import numpy as np

from tdleaf.agents.game_kinds import kind_of
from tdleaf.agents.transcripts import TRANSCRIPT_POSITIONS
from tdleaf.cluster.gate.client import GateClient
from tdleaf.cluster.gate.sockets import Stream
from tdleaf.cluster.protocol import ProcessConfig
from tdleaf.cluster.rollouts import calls
from tdleaf.cluster.trust import trusted_config, trusted_start_positions, trusted_weights
from tdleaf.config.settings import Config
from tdleaf.errors import Error
from tdleaf.nn.weights import Weights
from tdleaf.nn.weights_file import MAX_FILE_BYTES
from tdleaf.system.waiting import Wait

_log = logging.getLogger(__name__)
_LOCAL_POSITIONS = 1024  # on the chief's own host, a message has no round trip to hide


class _Session:
    """The work of one connection."""

    def __init__(self, process: ProcessConfig, stream: Stream) -> None:
        self._process = process
        self._stream = stream
        self._source = f"The run at {process.shown_address}"
        self._editions: dict[int, tuple[int, Weights, Config]] = {}  # by network
        self._cpu_seconds = time.process_time()

    async def work(self) -> None:
        """Plays each network in turn. The last games travel while the next ones are played."""
        settings = await self._call(calls.AskSettings(), calls.Settings, "the settings")
        self._config = config = trusted_config(settings.run, "rollout", self._process.game, None, self._source)
        kind, starts = kind_of(config.game), trusted_start_positions(settings.start_positions, self._source)
        self._transcripts = kind.transcripts(config)
        self._self_plays = []
        for network, generator in enumerate(np.random.default_rng(settings.seed).spawn(config.population)):
            await self._fetch_weights(network)
            self._self_plays.append(kind.self_play(generator, functools.partial(self._peers_of, network), starts))

        played = None
        for network in itertools.cycle(range(config.population)):
            playing = asyncio.to_thread(self._play, network, *self._editions[network])
            played, _ = await asyncio.gather(playing, self._deliver(played))

    def _peers_of(self, network: int) -> list[Weights]:
        others = [weights for index, (_, weights, _) in self._editions.items() if index != network]
        return others if self._config.opponents == "peers" else []

    def _play(self, network: int, edition: int, weights: Weights, config: Config) -> calls.SendEpisodes:
        positions = _LOCAL_POSITIONS if self._process.is_local else TRANSCRIPT_POSITIONS
        transcript = self._transcripts.write(self._self_plays[network].play(weights, config, positions))
        before, self._cpu_seconds = self._cpu_seconds, time.process_time()
        return calls.SendEpisodes(network, edition, transcript, cpu_us=round(1e6 * (self._cpu_seconds - before)))

    async def _deliver(self, played: calls.SendEpisodes | None) -> None:
        if played and (await self._call(played, calls.Receipt, "a trainer to take episodes")).has_new_weights:
            await self._fetch_weights(played.network)

    async def _fetch_weights(self, network: int) -> None:
        edition = await self._call(calls.AskWeights(network), calls.Edition, "the weights")
        data = zlib.decompressobj().decompress(edition.weights, MAX_FILE_BYTES)
        self._editions[network] = edition.number, trusted_weights(data, self._config.game, self._source), edition.config

    async def _call(self, call: calls.Call, reply_kind: Any, what: str) -> Any:
        async def ask() -> Any:
            await calls.write(self._stream, call)
            return await calls.read(self._stream, reply_kind | calls.Refusal)

        process, asking = self._process, asyncio.create_task(ask())
        wait = Wait(
            f"{what} from {process.shown_address}", process.wait_seconds, speaks=process.speaks, quiet_seconds=6
        )
        while not (await asyncio.wait([asking], timeout=1))[0]:
            if wait.is_over():
                raise Error(f"{wait.failure()} See the chief's log.")
        if isinstance(reply := asking.result(), calls.Refusal):
            raise Error(
                f"The chief has set this host aside, because it sent {reply.reason[:200]}. Run `tdleaf doctor`, and "
                "ask for a new invitation."
            )
        return reply


async def _connect(process: ProcessConfig, way_in: GateClient | str) -> Stream:
    """`way_in` is the gate, or on the chief's own host the path of the reception's socket."""
    wait = Wait(f"the chief at {process.shown_address}", process.wait_seconds, speaks=process.speaks, step_seconds=20)
    while True:
        try:
            if isinstance(way_in, GateClient):
                return (await way_in.dial("reception", host=process.host, launch_id=process.launch_id))[0]
            stream = await asyncio.open_unix_connection(way_in)
            await calls.write(stream, calls.Guest(process.launch_id, process.host, is_local=True))
            return stream
        except (Error, OSError) as error:  # the host's watcher reports a refusal, once for all of its workers
            if wait.is_over():
                raise Error(f"{wait.failure()} {error}") from error
        await asyncio.sleep(0.5)


def run_rollout_worker(process: ProcessConfig, way_in: GateClient | str) -> None:
    """Never returns: its host ends the process when the run is over."""

    async def keep_working() -> None:
        while True:
            stream = await _connect(process, way_in)
            with contextlib.closing(stream[1]):
                try:
                    await _Session(process, stream).work()
                except (EOFError, OSError) as error:
                    _log.debug("Lost the reception: %s", error)
                except (ValueError, zlib.error) as error:
                    raise Error(f"{process.shown_address} has sent what no chief would. Check the address.") from error
            await asyncio.sleep(0.3)

    logging.getLogger("asyncio").setLevel(logging.ERROR)
    asyncio.run(keep_working())
