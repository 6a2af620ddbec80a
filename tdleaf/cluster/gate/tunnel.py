"""A joining host's way to the ps. Each task has a loopback port here, whose connections go through the gate."""

import asyncio
import contextlib
import logging
import socket
from collections.abc import Sequence
from functools import partial

from tdleaf.cluster.gate import guard, sockets
from tdleaf.cluster.gate.client import GateClient
from tdleaf.errors import Error


def run_tunnel(gate: GateClient, listeners: Sequence[socket.socket], checks_user: bool) -> None:
    """Never returns. Outside a network namespace it `checks_user`, because any user can connect."""

    async def carry(task: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(Error, asyncio.CancelledError):
            if checks_user and not guard.is_own_user(writer.get_extra_info("socket")):
                return
            remote, _ = await gate.dial("ps", task=task)
            await sockets.splice((reader, writer), remote, sockets.SILENCE_SECONDS)

    async def serve() -> None:
        for task, listener in enumerate(listeners):
            handler = partial(carry, task)
            server = await asyncio.start_server(handler, sock=listener, limit=sockets.BUFFER_BYTES, backlog=1024)
        await server.serve_forever()

    logging.getLogger("asyncio").setLevel(logging.ERROR)
    asyncio.run(serve())
