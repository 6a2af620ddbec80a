"""A joining host's way to the ps: its roles connect to a loopback port, and each connection goes through the gate."""

import asyncio
import contextlib
import logging
import socket

from tdleaf.cluster.gate import guard, sockets
from tdleaf.cluster.gate.client import GateClient
from tdleaf.cluster.gate.messages import Welcome
from tdleaf.errors import Error, InputError

_log = logging.getLogger(__name__)


async def _wait_for_the_end(gate: GateClient) -> None:
    while True:
        try:
            stream, _ = await gate.dial("end")
            with contextlib.closing(stream[1]):
                if (await sockets.receive(stream, Welcome)).finished:
                    return
        except InputError:
            raise
        except (Error, OSError, ValueError) as error:  # the roles say so, and keep the deadline
            _log.debug("No gate: %s", error)
        await asyncio.sleep(0.4)


def run_tunnel(gate: GateClient, listener: socket.socket, checks_user: bool) -> None:
    """Returns when the run is over. Outside a network namespace it `checks_user`, because any user can connect."""

    async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(Error, asyncio.CancelledError):
            if checks_user and not guard.is_own_user(writer.get_extra_info("socket")):
                return
            remote, _ = await gate.dial("ps")
            await sockets.splice((reader, writer), remote)

    async def serve() -> None:
        await asyncio.start_server(carry, sock=listener, limit=sockets.BUFFER_BYTES, backlog=1024)
        await _wait_for_the_end(gate)

    logging.getLogger("asyncio").setLevel(logging.ERROR)
    asyncio.new_event_loop().run_until_complete(serve())
