"""A joining host's two lasting ties to the gate.

The tunnel gives each ps task a loopback port here. The watcher shows what the host has added to the run, and notices
when the run is over.
"""

import asyncio
import contextlib
import functools
import logging
import socket
from collections.abc import Sequence
from functools import partial

from tdleaf.agents.game_kinds import kind_of
from tdleaf.cluster.gate import guard, sockets
from tdleaf.cluster.gate.client import GateClient
from tdleaf.cluster.gate.messages import Welcome, receive
from tdleaf.errors import Error, InputError
from tdleaf.runs.status import contribution_line
from tdleaf.system.console import ProgressLine

_log = logging.getLogger(__name__)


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


def watch(gate: GateClient, launch_id: str, shows_progress: bool) -> None:
    """Returns when the run is over. Raises InputError if the host is no longer let in."""
    line = ProgressLine()

    async def follow() -> None:
        stream, welcome = await gate.dial("end", launch_id=launch_id)
        anchor = kind_of(welcome.run.config.game).anchor
        with contextlib.closing(stream[1]):
            while not (news := await receive(stream, Welcome, silence_seconds=sockets.SILENCE_SECONDS)).finished:
                if news.progress and shows_progress:
                    line.show(functools.partial(contribution_line, news.progress, news.own_positions, anchor))

    async def keep_following() -> None:
        while True:
            try:
                return await follow()
            except InputError:
                raise
            except (Error, OSError, ValueError) as error:  # the roles say so, and keep the deadline
                _log.debug("No gate: %s", error)
            await asyncio.sleep(0.4)

    logging.getLogger("asyncio").setLevel(logging.ERROR)
    asyncio.run(keep_following())
