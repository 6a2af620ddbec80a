"""The one port that faces the network. It lets through to the ps only a holder of the token."""

import asyncio
import collections
import contextlib
import dataclasses
import logging
import socket
import time
from dataclasses import dataclass, field

from tdleaf.cluster.gate import sockets
from tdleaf.cluster.gate.messages import Hello, Welcome, is_same_version
from tdleaf.cluster.gate.tokens import tls_context
from tdleaf.cluster.protocol import ChiefState, RunInfo
from tdleaf.system.shared_state import SharedState
from tdleaf.version import __version__

_log = logging.getLogger(__name__)
MAX_STRANGERS = 200  # connections that have yet to prove themselves
_GREETING_SECONDS = 8
_REFUSAL_LOG_SECONDS = 10


@dataclass(frozen=True)
class GateConfig:
    """In a classic start, a client must also come from one of the `listed` IP addresses."""

    listener: socket.socket
    token: str = field(repr=False)
    listed: frozenset[str] = frozenset()


class Gate:
    def __init__(self, config: GateConfig, ps_port: int, run: RunInfo, shared: SharedState[ChiefState]) -> None:
        self._config = config
        self._ps_port = ps_port
        self._run = run
        self._shared = shared
        self._tls = tls_context(config.token, server=True)
        self._strangers: dict[asyncio.Task[None], str] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._last_refusals: dict[tuple[str, str], float] = {}
        self._finished = asyncio.Event()

    async def serve(self) -> None:
        loop = asyncio.get_running_loop()
        self._config.listener.setblocking(False)
        self._tasks.add(asyncio.create_task(self._watch_for_the_end()))
        while True:
            try:
                connection, (host, *_) = await loop.sock_accept(self._config.listener)
            except OSError as error:
                self._refuse("anyone", f"{error.strerror}")
                await asyncio.sleep(0.1)
                continue
            task = asyncio.create_task(self._admit(connection, sockets.plain_ip(host)))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            await asyncio.sleep(0)

    def _chief_state(self) -> ChiefState:
        return self._shared.read() or ChiefState()

    async def _watch_for_the_end(self) -> None:
        while not self._chief_state().finished:
            await asyncio.sleep(0.2)
        self._finished.set()

    def _make_room(self) -> None:
        """The address with the most unproven connections loses its oldest, so a flood crowds out only itself."""
        if len(self._strangers) >= MAX_STRANGERS:
            busiest = collections.Counter(self._strangers.values()).most_common(1)[0][0]
            oldest = next(task for task, host in self._strangers.items() if host == busiest)
            del self._strangers[oldest]
            oldest.cancel()

    def _refuse(self, host: str, reason: str) -> None:
        now = time.monotonic()
        recent = {key: at for key, at in self._last_refusals.items() if now - at < _REFUSAL_LOG_SECONDS}
        if (host, reason) not in recent and len(recent) < 20:
            recent[host, reason] = now
            _log.warning("Refused %s: %s.", host, reason)
        self._last_refusals = recent

    async def _admit(self, connection: socket.socket, host: str) -> None:
        task = asyncio.current_task()
        loop = asyncio.get_running_loop()
        reader = asyncio.StreamReader(sockets.BUFFER_BYTES)
        assert task is not None
        self._make_room()
        self._strangers[task] = host
        with contextlib.ExitStack() as closing:
            try:
                async with asyncio.timeout(_GREETING_SECONDS):
                    sockets.notice_dead_peer(connection)
                    protocol = asyncio.StreamReaderProtocol(reader)
                    transport, _ = await loop.connect_accepted_socket(lambda: protocol, connection, ssl=self._tls)
                    closing.callback(transport.abort)
                    stream = reader, asyncio.StreamWriter(transport, protocol, reader, loop)
                    if self._config.listed and host not in self._config.listed:
                        self._refuse(host, "it is not among the listed addresses")
                        return await self._last_word(stream, Welcome(refused="address", address=host))
                    hello = await sockets.receive(stream, Hello)
            except TimeoutError:
                return self._refuse(host, "it said nothing")
            except ConnectionError:
                return self._refuse(host, "it hung up, as one with another token does, or its link broke")
            except (OSError, ValueError):
                return self._refuse(host, "it does not have the token")
            finally:
                self._strangers.pop(task, None)
            with contextlib.suppress(OSError):
                await self._answer(stream, hello, host)

    async def _last_word(self, stream: sockets.Stream, message: Welcome) -> None:
        """The client closes first, as closing here could lose the message."""
        await sockets.send(stream, message)
        async with asyncio.timeout(_GREETING_SECONDS):
            while await stream[0].read(4096):
                pass

    async def _tell_of_the_end(self, stream: sockets.Stream) -> None:
        waits = [asyncio.create_task(self._finished.wait()), asyncio.create_task(stream[0].read(1))]
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        for wait in waits:
            wait.cancel()
        await asyncio.gather(*waits, return_exceptions=True)
        if self._finished.is_set():
            await self._last_word(stream, Welcome(finished=True))

    async def _answer(self, stream: sockets.Stream, hello: Hello, host: str) -> None:
        welcome = Welcome(info=self._run, finished=self._finished.is_set())
        if not is_same_version(hello):
            self._refuse(host, f"it runs tdleaf {hello.version[:20]}, and this is {__version__}")
            await self._last_word(stream, Welcome(refused="version"))
        elif hello.wants == "ps":
            ps = await asyncio.open_connection("127.0.0.1", self._ps_port, limit=sockets.BUFFER_BYTES)
            with contextlib.closing(ps[1]):
                await sockets.send(stream, welcome)
                await sockets.splice(stream, ps)
        elif hello.wants == "end":
            await sockets.send(stream, welcome)
            await self._tell_of_the_end(stream)
        elif hello.wants == "nothing":
            self._refuse(host, hello.because[:300].rstrip("."))
            await self._last_word(stream, welcome)
        else:
            await self._last_word(stream, dataclasses.replace(welcome, progress=self._chief_state().status))


def run_gate(config: GateConfig, ps_port: int, run: RunInfo, shared: SharedState[ChiefState]) -> None:
    logging.getLogger("asyncio").setLevel(logging.ERROR)  # it warns of each write to a peer that has gone
    asyncio.run(Gate(config, ps_port, run, shared).serve())
