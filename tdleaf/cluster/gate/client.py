"""The joining side of the gate. Each way in which a call can fail has its own message and fix."""

import asyncio
import contextlib
import errno
import math
import socket
import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tdleaf.cluster.gate import sockets
from tdleaf.cluster.gate.invitations import digest, split_invitation
from tdleaf.cluster.gate.messages import VOLUNTEER_SERVER_NAME, Hello, Welcome, is_same_version, receive, send
from tdleaf.cluster.gate.tokens import INVITATION_PREFIX, tls_context, volunteer_tls_context
from tdleaf.errors import Error, InputError
from tdleaf.system.waiting import Wait

_CONNECT_SECONDS = 3  # then a fresh attempt is quicker than TCP's own ever longer pauses
_ANSWER_SECONDS = 6
_LONGEST_CALL_SECONDS = 20


@dataclass(frozen=True)
class GateClient:
    """Raises Error for what may pass with time, and InputError for a refusal. `on_step` is told of each success."""

    address: sockets.Address
    token: str = field(repr=False)
    on_step: Callable[[str], None] | None = None

    @property
    def is_volunteer(self) -> bool:
        return self.token.startswith(INVITATION_PREFIX)

    def _passed(self, step: str) -> None:
        if self.on_step:
            self.on_step(step)

    async def _connect(self) -> socket.socket:
        loop = asyncio.get_running_loop()
        failures = []
        places = await loop.run_in_executor(None, self.address.resolve)
        self._passed(f"{self.address.host} resolves to {places[0][4][0]}")
        for family, kind, *_, where in places[:3]:
            with contextlib.ExitStack() as closing:
                try:
                    connection = closing.enter_context(socket.socket(family, kind))
                    connection.setblocking(False)
                    sockets.notice_dead_peer(connection)
                    await asyncio.wait_for(loop.sock_connect(connection, where), _CONNECT_SECONDS)
                    if connection.getsockname() == connection.getpeername():  # TCP lets a retry meet itself
                        raise ConnectionRefusedError
                    closing.pop_all()
                    return connection
                except OSError as error:
                    failures.append(error)
        if isinstance(failures[0], ConnectionRefusedError):
            raise Error(f"{self.address} refused the connection. Start `tdleaf chief` there, or check its --listen.")
        if failures[0].errno in (errno.ENETUNREACH, errno.EHOSTUNREACH):
            raise Error(f"There is no route to {self.address.host}. Check the address, and that the host is up.")
        raise Error(
            f"{self.address} does not answer: packets are dropped. Open TCP port {self.address.port} in its firewall."
        )

    async def _secure(self, connection: socket.socket) -> sockets.Stream:
        tls = volunteer_tls_context() if self.is_volunteer else tls_context(self.token, server=False)
        name = VOLUNTEER_SERVER_NAME if self.is_volunteer else ""
        return await asyncio.open_connection(sock=connection, limit=sockets.BUFFER_BYTES, ssl=tls, server_hostname=name)

    async def dial(self, wants: str, **details: Any) -> tuple[sockets.Stream, Welcome]:
        """`details` are fields of `Hello`."""
        chief_hash, secret = split_invitation(self.token) if self.is_volunteer else ("", "")
        connection = await self._connect()
        self._passed(f"port {self.address.port} is open")
        with contextlib.ExitStack() as closing:
            try:
                async with asyncio.timeout(_ANSWER_SECONDS):
                    stream = await self._secure(connection)
                    closing.callback(stream[1].transport.abort)
                    if self.is_volunteer and digest(sockets.peer_certificate(stream)) != chief_hash:
                        raise InputError(f"The invitation is not for the run at {self.address}. Check the address.")
                    self._passed("the token is for this chief")
                    await send(stream, Hello(wants=wants, invitation=secret, **details))
                    reply = await receive(stream, Welcome)
            except ssl.SSLCertVerificationError as error:
                raise InputError(
                    f"The token is not that of {self.address}. Set TDLEAF_TOKEN to its chief's token."
                ) from error
            except TimeoutError as error:
                raise Error(
                    f"{self.address} is open but silent. Its chief is starting or stuck, or it is not tdleaf."
                ) from error
            except (OSError, ValueError) as error:
                raise Error(f"{self.address} does not answer as a tdleaf chief. Check the port.") from error
            self._check(reply)
            closing.pop_all()
        return stream, reply

    def _check(self, reply: Welcome) -> None:
        if reply.refused == "address":
            raise InputError(f"The chief does not list this host, {reply.address}. Add it to the chief's arguments.")
        if reply.refused == "invitation":
            raise InputError(f"The invitation to {self.address} has been withdrawn. Ask for a new one.")
        if reply.refused == "unchecked":
            raise InputError(
                f"The chief at {self.address} cannot check this game's results, so it takes no volunteers. "
                "Its owner can accept that risk with --allow_unchecked_volunteers."
            )
        ours = Hello()
        if reply.refused or not is_same_version(reply):
            raise InputError(
                f"Version mismatch: {self.address} runs tdleaf {reply.version} (protocol {reply.protocol}), "
                f"and this host {ours.version} (protocol {ours.protocol}). Install the same version on both."
            )
        self._passed(f"both run tdleaf {ours.version}")

    def ask(self, wants: str = "status", because: str = "") -> Welcome:
        async def ask() -> Welcome:
            stream, reply = await self.dial(wants, because=because[:300])
            stream[1].transport.abort()
            return reply

        return asyncio.run(ask())

    def ask_patiently(self, wait_seconds: float) -> Welcome:
        """Hosts may start in any order, so a chief that is not there yet is waited for.

        A wait without end also outlasts a chief whose run is over, and returns when it has been started again.
        """
        wait = Wait(f"the chief at {self.address}", wait_seconds, quiet_seconds=0, step_seconds=_LONGEST_CALL_SECONDS)
        while True:
            try:
                if not (reply := self.ask()).finished or math.isfinite(wait_seconds):
                    return reply
            except InputError:
                raise
            except Error as error:
                if wait.is_over(str(error)):
                    raise Error(f"{wait.failure()} {error}") from error
            time.sleep(0.5)
