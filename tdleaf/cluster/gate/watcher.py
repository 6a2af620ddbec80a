"""A joining host's watcher. It shows what the host has added to the run, and notices when the run is over."""

import asyncio
import contextlib
import functools
import logging

from tdleaf.agents.game_kinds import kind_of
from tdleaf.cluster.gate import sockets
from tdleaf.cluster.gate.client import GateClient
from tdleaf.cluster.gate.messages import Welcome
from tdleaf.errors import Error, InputError
from tdleaf.runs.status import contribution_line
from tdleaf.system.console import ProgressLine

_log = logging.getLogger(__name__)


def watch(gate: GateClient, launch_id: str, shows_progress: bool) -> None:
    """Returns when the run is over. Raises InputError if the host is no longer let in."""
    line = ProgressLine()

    async def follow() -> None:
        stream, welcome = await gate.dial("end", launch_id=launch_id)
        anchor = kind_of(welcome.run.config.game).anchor
        with contextlib.closing(stream[1]):
            while not (
                news := await asyncio.wait_for(sockets.receive(stream, Welcome), sockets.SILENCE_SECONDS)
            ).finished:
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
