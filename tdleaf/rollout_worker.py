"""A rollout worker plays, and sends its episodes to the reception. A trainer then learns from them.

Volunteers run this code, and so do the workers of replay mode. It needs no TensorFlow, and trusts no chief with code.
"""

import asyncio
import contextlib
import itertools
import logging
import random
import time
import zlib
from typing import Any

from tdleaf.agents.experience import LEAST_TRANSCRIPT_POSITIONS
from tdleaf.agents.game_kinds import kind_of
from tdleaf.cluster.gate import sockets
from tdleaf.cluster.gate.client import GateClient
from tdleaf.cluster.gate.messages import receive, send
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
_SLOWEST_BYTES_PER_SECOND = 5000


class _Session:
    """The work of one connection."""

    def __init__(self, process: ProcessConfig, stream: Stream) -> None:
        self._process = process
        self._stream = stream
        self._source = f"The run at {process.shown_address}"
        self._editions: dict[int, tuple[int, Weights, Config]] = {}  # by network
        self._cpu_seconds = time.process_time()
        self._positions = LEAST_TRANSCRIPT_POSITIONS  # each receipt says how many to send from then on

    async def work(self) -> None:
        """Plays each network in turn. The last games travel while the next ones are played."""
        settings = await self._call(calls.AskSettings(), calls.Settings, "the settings")
        self._config = config = trusted_config(settings.run, "rollout", self._process.game, None, self._source)
        kind, starts = kind_of(config.game), trusted_start_positions(settings.start_positions, self._source)
        self._transcripts = kind.transcripts(config)
        self._self_play = kind.self_play(settings.seed, starts)
        for network in range(config.population):
            await self._fetch_weights(network)

        played = None
        for network in itertools.cycle(range(config.population)):
            players = {network: self._editions[network]}
            if config.opponents == "peers":
                rival = random.choice([peer for peer in self._editions if peer != network])
                players[rival] = self._editions[rival]
            playing = asyncio.create_task(asyncio.to_thread(self._play, players))
            await self._deliver(played)
            played = await playing

    def _play(self, players: dict[int, tuple[int, Weights, Config]]) -> calls.SendGames:
        (_, weights, config), *rivals = players.values()
        first_game = self._self_play.next_game
        games = self._self_play.play(weights, config, self._positions, rivals[0][1] if rivals else None)
        before, self._cpu_seconds = self._cpu_seconds, time.process_time()
        return calls.SendGames(
            players=[(network, edition) for network, (edition, _, _) in players.items()],
            first_game=first_game,
            transcript=self._transcripts.write(games),
            cpu_us=round(1e6 * (self._cpu_seconds - before)),
        )

    async def _deliver(self, played: calls.SendGames | None) -> None:
        if played:
            receipt = await self._call(played, calls.Receipt, "a trainer to take episodes")
            self._positions = receipt.positions
            if receipt.has_new_weights:
                await self._fetch_weights(played.players[0][0])

    async def _fetch_weights(self, network: int) -> None:
        edition = await self._call(calls.AskWeights(network), calls.Edition, "the weights")
        data = zlib.decompressobj().decompress(edition.weights, MAX_FILE_BYTES)
        self._editions[network] = edition.number, trusted_weights(data, self._config.game, self._source), edition.config

    async def _call(self, call: calls.Call, reply_kind: Any, what: str) -> Any:
        """Raises TimeoutError, which is an OSError, if the reception falls silent."""
        process, silence_seconds = self._process, sockets.SILENCE_SECONDS
        wait = Wait(
            f"{what} from {process.shown_address}", process.wait_seconds, speaks=process.speaks, step_seconds=20
        )
        sending_seconds = len(getattr(call, "transcript", b"")) / _SLOWEST_BYTES_PER_SECOND
        await asyncio.wait_for(send(self._stream, call), silence_seconds + sending_seconds)
        kinds = reply_kind | calls.Busy | calls.Refusal
        reply = await receive(self._stream, kinds, silence_seconds=silence_seconds + sending_seconds)
        while isinstance(reply, calls.Busy):
            if wait.is_over():
                raise Error(f"{wait.failure()} See the chief's log.")
            reply = await receive(self._stream, kinds, silence_seconds=silence_seconds)
        if isinstance(reply, calls.Refusal):
            raise Error(
                f"The chief has set this host aside, because it sent {reply.reason[:200]}. Run `tdleaf doctor`, and "
                "ask for a new invitation."
            )
        return reply


async def _connect(process: ProcessConfig, way_in: GateClient | str) -> Stream:
    """`way_in` is the gate, or on the chief's own host the path of a reception's socket."""
    wait = Wait(f"the chief at {process.shown_address}", process.wait_seconds, speaks=process.speaks, step_seconds=20)
    while True:
        try:
            if isinstance(way_in, GateClient):
                return (await way_in.dial("reception", host=process.host, launch_id=process.launch_id))[0]
            stream = await asyncio.open_unix_connection(way_in, limit=sockets.BUFFER_BYTES)
            await send(stream, calls.Guest(process.launch_id, process.host, is_local=True))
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
                except TimeoutError:
                    _log.log(logging.INFO if process.speaks else logging.DEBUG, "The chief is silent. Dialling again.")
                except OSError as error:
                    _log.debug("Lost the reception: %s", error)
                except (ValueError, zlib.error) as error:
                    raise Error(f"{process.shown_address} has sent what no chief would. Check the address.") from error
            await asyncio.sleep(0.3)

    logging.getLogger("asyncio").setLevel(logging.ERROR)
    asyncio.run(keep_working())
