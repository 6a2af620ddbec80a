"""The host that leads a run: its ps tasks, its chief, and its own workers, trainers and testers."""

import contextlib
import dataclasses
import itertools
import logging
import math
import select
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from tdleaf.cluster.gate.server import GateConfig, run_gate
from tdleaf.cluster.protocol import ChiefState, ProcessConfig
from tdleaf.cluster.start import Start
from tdleaf.host import roles
from tdleaf.host.isolation import Isolation, isolate
from tdleaf.host.supervisor import Child, Supervisor
from tdleaf.runs.lock import LIVE_FILE, LiveMark
from tdleaf.system.files import json_bytes, write_whole
from tdleaf.system.processes import usable_cores
from tdleaf.system.shared_state import SharedState

_CORES_PER_TRAINER = 5  # of rollout workers
_CORES_PER_RECEPTION = 8  # of this host; Python's global lock keeps one reception from using many more
_log = logging.getLogger(__name__)
_STOP_SECONDS = 40
_GOODBYE_SECONDS = 1.0  # for the gate to tell other hosts that the run is over


class EpisodeService:
    """A reception starts when the first rollout worker knocks at its socket. Trainers follow as workers join."""

    def __init__(
        self,
        start: Start,
        process: ProcessConfig,
        shared: SharedState[ChiefState],
        prepare: Callable[[], None],
        listens: bool,
    ) -> None:
        self.addresses: list[str] = []
        self._start = start
        self._process = process
        self._shared = shared
        self._prepare = prepare
        self._expects_cards = start.run.config.mode == "gpu" and (listens or start.launch.gpus > 0)
        self._unserved: dict[socket.socket, int] = {}  # the number of each reception that has not started
        self._trainers = 0

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Opens the receptions' sockets, in a folder that no other user can enter."""
        with tempfile.TemporaryDirectory(prefix="tdleaf-") as private, contextlib.ExitStack() as stack:
            for index in range(math.ceil(usable_cores() / _CORES_PER_RECEPTION)):
                self.addresses.append(str(Path(private, f"reception{index}")))
                listener = socket.create_server(self.addresses[-1], family=socket.AF_UNIX, backlog=1024)
                self._unserved[stack.enter_context(listener)] = index
            yield

    def new_children(self, rollout_cores: float) -> Iterator[Child]:
        start, prepare = self._start, self._prepare
        vital = start.run.config.workers_only_play  # otherwise the run can go on without its volunteers
        for listener in select.select(self._unserved, [], [], 0)[0]:
            index, arguments = self._unserved.pop(listener), (start, listener, self._shared)
            yield roles.member("reception", index, self._process, *arguments, prepare=prepare, vital=vital)
        if len(self._unserved) == len(self.addresses):
            return
        needed = max(min(math.ceil(rollout_cores / _CORES_PER_TRAINER), usable_cores() * 2 // 3), 1)
        if self._expects_cards:  # they learn from the episodes, and a CPU's gradients would only be stale
            needed = 0
        while self._trainers < (needed if start.launch.trainers is None else start.launch.trainers):
            yield roles.member("trainer", self._trainers, self._process, prepare=prepare, vital=vital)
            self._trainers += 1


def lead(start: Start, supervisor: Supervisor, gate: GateConfig | None, report: Callable[[], None]) -> int:
    """Returns the exit status, when the run has ended. `report` runs in a process of its own meanwhile."""
    shared = SharedState(ChiefState)
    with isolate(start.launch.allow_unprotected_ps) as isolation, contextlib.ExitStack() as stack:
        ports, fronts, reachable_ports = isolation.ps_ports(start.launch.ps)
        process = roles.with_copies(_process_config(start, reachable_ports), start.run)
        episodes = EpisodeService(start, process, shared, isolation.enter, listens=gate is not None)
        if gate or start.run.config.workers_only_play:
            stack.enter_context(episodes.listening())
        if gate:
            takes_volunteers = start.can_check_games or start.launch.allow_unchecked_volunteers
            gate = dataclasses.replace(gate, takes_volunteers=takes_volunteers)
            body = partial(run_gate, gate, reachable_ports, episodes.addresses, start.run, shared)
            supervisor.start(Child("gate", body, isolation.enter))
        with supervisor.interruptible():
            roles.preload(start.run, "worker" if start.workers else None)
        with _marked_live(start, process.ps_addresses[0], isolation):
            serve = partial(roles.run_role, "ps", ports)
            servers = [Child(f"ps {index}", partial(serve, index, fronts)) for index in range(start.launch.ps)]
            for child in [*servers, *_clients(start, process, episodes.addresses, shared)]:
                child.prepare = isolation.enter
                supervisor.start(child)
            supervisor.start(Child("reporter", report, vital=False))
            try:
                status = _oversee(supervisor, shared, episodes)
            finally:
                last_status = _stop_training(supervisor)
    if gate:
        time.sleep(_GOODBYE_SECONDS)
    supervisor.kill_all_but("mirror")
    return status or last_status


@contextlib.contextmanager
def _marked_live(start: Start, address: str, isolation: Isolation) -> Iterator[None]:
    mark = LiveMark(ps=address, host=socket.gethostname(), namespaces=isolation.paths)
    write_whole(start.held.path / LIVE_FILE, json_bytes(mark))
    try:
        yield
    finally:
        (start.held.path / LIVE_FILE).unlink(missing_ok=True)


def _process_config(start: Start, ports: list[int]) -> ProcessConfig:
    addresses = roles.loopback(ports)
    return roles.process_config(
        start.run.config,
        ps_addresses=addresses,
        shown_address=addresses[0],
        wait_seconds=start.launch.wait_seconds + _STOP_SECONDS,  # the chief gives up first, and says why
        learners=start.workers,
        is_local=True,
    )


def _clients(
    start: Start, process: ProcessConfig, receptions: list[str], shared: SharedState[ChiefState]
) -> list[Child]:
    if start.run.config.mode == "gradients":
        workers = roles.members("worker", start.workers, process)
    else:
        ways_in = zip(range(start.workers), itertools.cycle(receptions))
        workers = [roles.member("rollout", index, process, reception) for index, reception in ways_in]
    return [
        Child("chief", partial(roles.run_role, "chief", start, process.ps_addresses, shared), ends_host=True),
        *workers,
        *roles.gpu_workers(start.launch.gpus, process),
        *roles.members("tester", start.launch.testers, process, start.rating_runner, start.tester_duty, vital=False),
    ]


def _oversee(supervisor: Supervisor, shared: SharedState[ChiefState], episodes: EpisodeService) -> int:
    """Returns the exit status when a child ends the run, or 0 on a signal."""
    hangs = 0
    while (status := supervisor.poll()) is None and not supervisor.signals:
        state = shared.read() or ChiefState()
        for child in episodes.new_children(state.rollout_cores):
            supervisor.start(child)
        if hangs < state.hangs:
            hangs = state.hangs
            supervisor.replace_hung(*(name for name in supervisor.names if name.startswith("ps ")))
    return status or 0


def _stop_training(supervisor: Supervisor) -> int:
    """Whatever has ended the run, a chief that still has a ps writes a last checkpoint. Returns the chief's status."""
    if not (supervisor.has("chief") and supervisor.has("ps")):
        return 0
    _log.info("Stopping, after a last checkpoint.")
    supervisor.kill_all_but("chief", "ps", "gate", "mirror")
    return supervisor.stop("chief", _STOP_SECONDS)
