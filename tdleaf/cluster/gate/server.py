"""The one port that faces the network. Only the run's token leads to the ps. An invitation leads to a reception."""

import asyncio
import collections
import contextlib
import dataclasses
import itertools
import logging
import socket
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tdleaf.cluster.gate import sockets
from tdleaf.cluster.gate.invitations import Invitations, digest, read_invitations
from tdleaf.cluster.gate.messages import VOLUNTEER_SERVER_NAME, Hello, Welcome, is_same_version, receive, send
from tdleaf.cluster.gate.tokens import certificate_of, tls_context
from tdleaf.cluster.protocol import ChiefState, RunInfo
from tdleaf.cluster.rollouts.calls import Guest
from tdleaf.errors import InputError
from tdleaf.system.processes import raise_file_limit
from tdleaf.system.shared_state import SharedState
from tdleaf.version import __version__

_log = logging.getLogger(__name__)
MAX_STRANGERS = 200  # connections that have yet to prove themselves
MAX_VOLUNTEER_CONNECTIONS = 300  # for each invitation
_GREETING_SECONDS = 8
_HELLO_BYTES = 4096
_READ_AHEAD_BYTES = 1 << 17  # with the limits on connections, this bounds the memory that callers can take
_PROGRESS_SECONDS = 2
_REFUSAL_LOG_SECONDS = 10


@dataclass(frozen=True)
class GateConfig:
    """In a classic start, a client must also come from one of the `listed` IP addresses."""

    listener: socket.socket
    token: str = field(repr=False)
    folder: Path  # of the run, which holds the invitations
    listed: frozenset[str] = frozenset()
    takes_volunteers: bool = True


class Gate:
    """`receptions` are the paths of the receptions' sockets, which are dealt out to the guests in turn.

    All connections of one guest lead to one reception, which therefore has that guest's whole record and rate limit.
    """

    def __init__(
        self,
        config: GateConfig,
        ps_ports: list[int],
        receptions: list[str],
        run: RunInfo,
        shared: SharedState[ChiefState],
    ) -> None:
        self._config = config
        self._ps_ports = ps_ports
        self._receptions: dict[str, str] = collections.defaultdict(itertools.cycle(receptions).__next__)  # by guest
        self._run = run
        self._shared = shared
        self._tls = tls_context(config.token, server=True)
        self._tls.sni_callback = self._choose_certificate
        self._invitations: Invitations | None = None
        self._volunteers: dict[asyncio.Task[None], str] = {}  # the hash of each connection's invitation
        self._state = ChiefState()
        self._strangers: dict[asyncio.Task[None], str] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._last_refusals: dict[tuple[str, str], float] = {}
        self._finished = asyncio.Event()

    async def serve(self) -> None:
        loop = asyncio.get_running_loop()
        self._config.listener.setblocking(False)
        self._tasks.add(asyncio.create_task(self._watch()))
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

    async def _watch(self) -> None:
        while True:
            self._state = self._shared.read() or self._state
            if self._state.finished:
                self._finished.set()
            self._follow_invitations()
            await asyncio.sleep(0.2)

    def _follow_invitations(self) -> None:
        """Ends the connections of those who are no longer invited."""
        try:
            self._invitations = read_invitations(self._config.folder)
        except (InputError, OSError) as error:  # the invitations that were last read still hold
            self._refuse("new invitations", str(error).rstrip("."))
        for task, secret_hash in self._volunteers.items():
            if not self._invited_name(secret_hash):
                task.cancel()

    def _invited_name(self, secret_hash: str) -> str | None:
        return self._invitations.names.get(secret_hash) if self._invitations else None

    def _choose_certificate(self, connection: Any, server_name: str | None, _: Any) -> None:
        if server_name == VOLUNTEER_SERVER_NAME:
            self._follow_invitations()
            if self._invitations:
                connection.context = tls_context(self._invitations.key, server=True)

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
            _log.warning("Refused %s: %s.", host, " ".join(reason.split()))  # a caller's words get no line of their own
        self._last_refusals = recent

    async def _admit(self, connection: socket.socket, host: str) -> None:
        task = asyncio.current_task()
        loop = asyncio.get_running_loop()
        reader = asyncio.StreamReader(_READ_AHEAD_BYTES)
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
                    hello = await receive(stream, Hello, _HELLO_BYTES)
                    if not (guest := await self._identify(stream, hello, host)):
                        return
            except TimeoutError:
                return self._refuse(host, "it said nothing")
            except ConnectionError:
                return self._refuse(host, "it hung up, as one with another token does, or its link broke")
            except (OSError, ValueError):
                return self._refuse(host, "it does not have the token")
            finally:
                self._strangers.pop(task, None)
            if guest.is_volunteer:
                if list(self._volunteers.values()).count(guest.id) >= MAX_VOLUNTEER_CONNECTIONS:
                    return self._refuse(guest.host, f"it has {MAX_VOLUNTEER_CONNECTIONS} connections already")
                self._volunteers[task] = guest.id
                closing.callback(self._volunteers.pop, task)
            with contextlib.suppress(OSError):
                await self._answer(stream, hello, guest, guest.host if guest.is_volunteer else host)

    async def _identify(self, stream: sockets.Stream, hello: Hello, host: str) -> Guest | None:
        """None after a refusal. Raises ValueError for a stranger, who gets no word at all."""
        if sockets.peer_certificate(stream) == certificate_of(self._config.token):
            guest = Guest(hello.launch_id, hello.host)
        elif not hello.invitation:
            raise ValueError("no token")
        elif name := self._invited_name(secret_hash := digest(hello.invitation.encode())):
            guest = Guest(secret_hash, name, is_volunteer=True)
        else:
            self._refuse(host, "its invitation is unknown or withdrawn")
            await self._last_word(stream, Welcome(refused="invitation"))
            return None
        if self._config.listed and host not in self._config.listed:
            self._refuse(host, "it is not among the listed addresses")
            await self._last_word(stream, Welcome(refused="address", address=host))
            return None
        return guest

    async def _last_word(self, stream: sockets.Stream, message: Welcome) -> None:
        """The client closes first, as closing here could lose the message."""
        await send(stream, message)
        async with asyncio.timeout(_GREETING_SECONDS):
            while await stream[0].read(4096):
                pass

    def _progress_for(self, guest: Guest) -> Welcome:
        """Without the lists of hosts and networks, which grow with the fleet."""
        state = self._state
        brief = state.status and dataclasses.replace(state.status, hosts=None, networks=[], volunteers={})
        own = state.volunteers.get(guest.host, 0) if guest.is_volunteer else state.host_positions.get(guest.id, 0)
        return Welcome(progress=brief, own_positions=own)

    async def _tell_until_the_end(self, stream: sockets.Stream, guest: Guest) -> None:
        while not self._finished.is_set():
            await send(stream, self._progress_for(guest))
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._finished.wait(), _PROGRESS_SECONDS)
        await self._last_word(stream, Welcome(finished=True))

    async def _answer(self, stream: sockets.Stream, hello: Hello, guest: Guest, caller: str) -> None:
        has_volunteers = bool(self._invitations and self._invitations.names)
        welcome = Welcome(info=self._run, has_volunteers=has_volunteers, finished=self._finished.is_set())
        if not is_same_version(hello):
            self._refuse(caller, f"it runs tdleaf {hello.version[:20]}, and this is {__version__}")
            await self._last_word(stream, Welcome(refused="version"))
        elif guest.is_volunteer and not self._config.takes_volunteers:
            self._refuse(caller, "its games could not be checked. To accept that, give --allow_unchecked_volunteers")
            await self._last_word(stream, Welcome(refused="unchecked"))
        elif hello.wants == "ps" and guest.is_volunteer:
            self._refuse(caller, "an invitation does not lead to the ps")
        elif hello.wants == "ps" and 0 <= hello.task < len(self._ps_ports):
            ps = await asyncio.open_connection("127.0.0.1", self._ps_ports[hello.task], limit=sockets.BUFFER_BYTES)
            with contextlib.closing(ps[1]):
                await send(stream, welcome)
                await sockets.splice(stream, ps)
        elif hello.wants == "reception":
            reception = await asyncio.open_unix_connection(self._receptions[guest.id])
            with contextlib.closing(reception[1]):
                await send(reception, guest)
                await send(stream, welcome)
                await sockets.splice(stream, reception)
        elif hello.wants == "end":
            await send(stream, welcome)
            await self._tell_until_the_end(stream, guest)
        elif hello.wants == "nothing":
            self._refuse(caller, hello.because[:300].rstrip("."))
            await self._last_word(stream, welcome)
        else:
            await self._last_word(stream, dataclasses.replace(welcome, progress=self._state.status))


def run_gate(
    config: GateConfig, ps_ports: list[int], receptions: list[str], run: RunInfo, shared: SharedState[ChiefState]
) -> None:
    raise_file_limit()
    logging.getLogger("asyncio").setLevel(logging.ERROR)  # it warns of each write to a peer that has gone
    asyncio.run(Gate(config, ps_ports, receptions, run, shared).serve())
