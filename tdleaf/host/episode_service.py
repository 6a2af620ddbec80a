"""The processes that a run needs only when it has rollout workers: the reception, and the trainers."""

import contextlib
import math
import select
import socket
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from tdleaf.cluster.protocol import ProcessConfig
from tdleaf.cluster.start import Start
from tdleaf.host import roles
from tdleaf.host.supervisor import Child
from tdleaf.system.processes import usable_cores

_CORES_PER_TRAINER = 5


class EpisodeService:
    """The reception starts when the first rollout worker knocks at its socket. Trainers follow as workers join."""

    def __init__(self, start: Start, process: ProcessConfig, prepare: Callable[[], None], listens: bool) -> None:
        self.address = ""
        self._start = start
        self._process = process
        self._prepare = prepare
        self._expects_cards = start.run.config.mode == "gpu" and (listens or start.launch.gpus > 0)
        self._has_reception = False
        self._trainers = 0

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Opens the reception's socket, in a folder that no other user can enter."""
        with tempfile.TemporaryDirectory(prefix="tdleaf-") as private:
            self.address = str(Path(private, "reception"))
            with socket.create_server(self.address, family=socket.AF_UNIX, backlog=1024) as self._listener:
                yield

    def new_children(self, rollout_cores: float) -> Iterator[Child]:
        start, prepare = self._start, self._prepare
        vital = start.run.config.workers_only_play  # otherwise the run can go on without its volunteers
        if not self._has_reception:
            if not (self.address and select.select([self._listener], [], [], 0)[0]):
                return
            self._has_reception = True
            arguments = self._process, self._listener, start.start_positions, start.can_check_games
            yield Child("reception", partial(roles.run_role, "reception", *arguments), prepare, vital=vital)
        needed = max(min(math.ceil(rollout_cores / _CORES_PER_TRAINER), usable_cores() // 2), 1)
        if self._expects_cards:  # they learn from the episodes, and a CPU's gradients would only be stale
            needed = 0
        while self._trainers < (needed if start.launch.trainers is None else start.launch.trainers):
            yield roles.member("trainer", self._trainers, self._process, prepare=prepare, vital=vital)
            self._trainers += 1
