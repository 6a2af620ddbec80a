"""A host, or a command, that adds workers, trainers or a tester to a run that another leads."""

import contextlib
import dataclasses
import logging
import math
import socket
import time
from collections.abc import Sequence
from functools import partial

from tdleaf.agents.game_kinds import kind_of
from tdleaf.cluster.gate.client import GateClient
from tdleaf.cluster.gate.joining import run_tunnel, watch
from tdleaf.cluster.protocol import LEARNING_ROLES, PLAYING_ROLES, ProcessConfig, RunInfo
from tdleaf.cluster.ps.environment import check_tensorflow
from tdleaf.cluster.trust import trusted_config
from tdleaf.config.settings import Config, Launch
from tdleaf.errors import Error, InputError
from tdleaf.gpu.requirements import check_settings
from tdleaf.host import isolation, roles
from tdleaf.host.supervisor import Child, Supervisor
from tdleaf.ratings.jobs import RatingRunner
from tdleaf.runs.folder import RunFolder
from tdleaf.runs.lock import is_live, live_mark
from tdleaf.runs.s3.staging import working_folder
from tdleaf.system.console import counted
from tdleaf.system.processes import REJOIN

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Offer:
    """What a host brings. `game` and `rule` are the code that its user has named, and `run` the name it expects."""

    role: str
    count: int
    launch: Launch
    game: str | None = None
    rule: str | None = None
    run: str | None = None


def _admitted(offer: Offer, gate: GateClient) -> tuple[Offer, RunInfo]:
    """The role to take, and the chief's run with this host's names for its game and rule.

    The chief is told why a host cannot take part.
    """
    welcome = gate.ask_patiently(offer.launch.wait_seconds)
    run, source = welcome.run, f"The run at {gate.address}"
    if offer.run not in (None, run.name):
        raise InputError(f"The chief at {gate.address} trains {run.name!r}, not {offer.run!r}. Give the same name.")
    only_plays = offer.role == "worker" and (gate.is_volunteer or run.config.workers_only_play)
    role = "rollout" if only_plays else offer.role
    try:
        if role == "trainer" and not (run.config.workers_only_play or welcome.has_volunteers):
            raise InputError(f"{source} has no use for a trainer. Start its chief with --mode replay.")
        if offer.launch.gpus:
            check_settings(run.config)
        config = trusted_config(run, role, offer.game, offer.rule, source)
    except InputError as error:
        with contextlib.suppress(Error):
            gate.ask("nothing", because=f"its {offer.role} cannot take part. {error}")
        raise
    return dataclasses.replace(offer, role=role), dataclasses.replace(run, config=config)


def join(offer: Offer, gate: GateClient) -> int:
    """Returns the exit status when the run has ended. A host that waits without end stays for the next launch."""
    with Supervisor() as supervisor:
        while True:
            with supervisor.interruptible():
                admitted, run = _admitted(offer, gate)
            brought = roles.workers_text(offer.launch) if offer.role == "worker" else counted(offer.count, offer.role)
            _log.info("Joining the run %s at %s with %s.", run.name, gate.address, brought)
            take_part = _send_episodes if admitted.role == "rollout" and not offer.launch.gpus else _use_the_ps
            status = take_part(supervisor, admitted, run, gate)
            if status != REJOIN and (status or supervisor.signals or math.isfinite(offer.launch.wait_seconds)):
                return status
            supervisor.kill_all_but()


def _watcher(offer: Offer, gate: GateClient, process: ProcessConfig) -> Child:
    return Child("watcher", partial(watch, gate, process.launch_id, offer.role in PLAYING_ROLES), ends_host=True)


def _send_episodes(supervisor: Supervisor, offer: Offer, run: RunInfo, gate: GateClient) -> int:
    process = _process_config(offer, run.config, [], str(gate.address))
    with supervisor.interruptible():
        kind_of(run.config.game).prepare()
    supervisor.start(_watcher(offer, gate, process))
    return _supervise(supervisor, roles.members("rollout", offer.count, process, gate))


def _use_the_ps(supervisor: Supervisor, offer: Offer, run: RunInfo, gate: GateClient) -> int:
    check_tensorflow()
    with isolation.isolate(offer.launch.allow_unprotected_ps, listeners=run.shards) as network:
        ports = [listener.getsockname()[1] for listener in network.listeners]
        process = _process_config(offer, run.config, roles.loopback(ports), str(gate.address))
        process = roles.with_copies(process, run) if offer.role != "tester" else process
        supervisor.start(Child("tunnel", partial(run_tunnel, gate, network.listeners, network.is_guarded)))
        supervisor.start(_watcher(offer, gate, process))
        with supervisor.interruptible():
            roles.preload(run, offer.role if offer.role in LEARNING_ROLES else None)
        if offer.launch.gpus:
            cards = roles.gpu_workers(offer.launch.gpus, process, prepare=partial(isolation.enter, network.namespaces))
            return _supervise(supervisor, [*cards, *roles.members("rollout", offer.count, process, gate)])
        return _serve(supervisor, offer, process, network.namespaces)


def _outlast(place: str) -> None:
    while is_live(RunFolder(place)):
        time.sleep(0.5)


def join_here(offer: Offer, run: RunFolder, config: Config) -> int:
    """Joins a live run on this machine, which needs no gate."""
    local = RunFolder(working_folder(run))
    mark = live_mark(local) if is_live(local) else None
    if not mark or mark.host != socket.gethostname():
        raise InputError(f"{run.name} is being trained elsewhere. Join its chief: tdleaf tester HOST:PORT")
    with Supervisor() as supervisor, isolation.opened(mark.namespaces) as namespaces:
        supervisor.start(Child("watcher", partial(_outlast, local.root), ends_host=True))
        status = _serve(supervisor, offer, _process_config(offer, config, [mark.ps], mark.ps), namespaces)
    return 0 if status == REJOIN else status


def _process_config(offer: Offer, config: Config, ps_addresses: list[str], shown_address: str) -> ProcessConfig:
    process = roles.process_config(
        config,
        ps_addresses=ps_addresses,
        shown_address=shown_address,
        wait_seconds=offer.launch.wait_seconds,
        learners=offer.count,
        is_local=False,
    )
    return dataclasses.replace(process, rule=offer.rule)  # never the chief's own word for it


def _serve(supervisor: Supervisor, offer: Offer, process: ProcessConfig, namespaces: Sequence[int]) -> int:
    with supervisor.interruptible():
        arguments = [RatingRunner.for_launch(process.game, offer.launch)] if offer.role == "tester" else []
    enter = partial(isolation.enter, namespaces)
    children = roles.members(offer.role, offer.count, process, *arguments, prepare=enter, ends_host=True)
    return _supervise(supervisor, children)


def _supervise(supervisor: Supervisor, children: Sequence[Child]) -> int:
    for child in children:
        supervisor.start(child)
    while (status := supervisor.poll()) is None and not supervisor.signals:
        pass
    if status == 0:
        _log.info("The run has ended.")
    return status or 0
