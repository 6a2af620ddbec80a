"""Starts and supervises the processes of one host.

The parent loads TensorFlow and the compiled engine once, and forks, so that a child starts at once and shares
that memory. It opens no session itself: forking a process that has one can hang.
"""

import contextlib
import dataclasses
import gc
import importlib
import logging
import secrets
import socket
import time
from collections.abc import Mapping
from functools import partial
from typing import Any

from tdleaf.cluster.gate import sockets
from tdleaf.cluster.gate.client import GateClient, run_tunnel
from tdleaf.cluster.gate.server import GateConfig, run_gate
from tdleaf.cluster.protocol import ProcessConfig
from tdleaf.cluster.ps.environment import load_tensorflow, release_memory
from tdleaf.config.settings import Config, Launch
from tdleaf.envs.game import load_game
from tdleaf.envs.trust import trusted_game
from tdleaf.errors import Error, InputError
from tdleaf.evaluation.rating_jobs import RatingRunner
from tdleaf.host.open_run import OpenRun
from tdleaf.host.supervisor import Child, Supervisor
from tdleaf.runs import mirror
from tdleaf.runs.files import json_bytes, write_whole
from tdleaf.runs.folder import RunFolder
from tdleaf.system.console import counted
from tdleaf.system.processes import SharedState, raise_file_limit, usable_cores

_log = logging.getLogger(__name__)
LIVE_FILE = "live.json"
_TESTER_SHARE = 0.075  # of the workers' cores; with its start and its last rating it stays under a tenth
_STOP_SECONDS = 20
_GOODBYE_SECONDS = 1.0  # for the gate to tell other hosts that the run is over
_ROLES = {
    "ps": "tdleaf.cluster.ps.server:serve",
    "chief": "tdleaf.chief:run_chief",
    "worker": "tdleaf.worker_train_distributed:run_worker",
    "trainer": "tdleaf.trainer:run_trainer",
    "tester": "tdleaf.tester:run_tester",
}


def _role(name: str) -> Any:
    load_tensorflow()
    module, _, function = _ROLES[name].partition(":")
    return getattr(importlib.import_module(module), function)


def _play(role: str, *arguments: Any) -> None:
    _role(role)(*arguments)


def _preload(config: Config, shards: int, learner: str | None) -> None:
    """`learner` is the role of which there may be many."""
    for role in _ROLES:
        _role(role)
    from tdleaf.agents.learner import parameters_of
    from tdleaf.cluster.control.checkpointing import layout_of
    from tdleaf.cluster.ps.session import RoleGraph
    from tdleaf.engine import embedding, facade
    from tdleaf.value_model import LossGraph

    if config.game == "chess":
        facade.prepare()
    embedding.prepare()
    if learner:
        RoleGraph(layout_of(config, shards), learner)
        LossGraph(parameters_of(config).shape)
    raise_file_limit()
    gc.collect()
    release_memory()
    gc.freeze()  # else each child's collector writes to, and so copies, every page of objects


def _members(role: str, count: int, seat: ProcessConfig, *arguments: Any, **traits: Any) -> list[Child]:
    seats = [dataclasses.replace(seat, speaks=seat.speaks and index == 0) for index in range(count)]
    return [
        Child(f"{role} {index}", partial(_play, role, own, *arguments), **traits) for index, own in enumerate(seats)
    ]


def _seat(ps_address: str, shown: str, wait_seconds: float, game: str, workers: int, local: bool) -> ProcessConfig:
    # Workers that share a core wait for each other, not for the ps. A lone local one must be repeatable.
    may_grow = workers <= usable_cores() and not (local and workers == 1)
    return ProcessConfig(
        ps_address,
        shown,
        socket.gethostname(),
        secrets.token_hex(6),
        local,
        wait_seconds,
        game,
        may_grow,
        workers > 2 * usable_cores(),
    )


def _oversee(supervisor: Supervisor, board: SharedState) -> int | None:
    """Returns the exit status when the run ends, or None on a signal."""
    hangs = 0
    while (status := supervisor.poll()) is None and not supervisor.signals:
        if hangs < (posted := (board.read() or {}).get("hangs", 0)):
            hangs = posted
            supervisor.replace_hung(*(name for name in supervisor.names if name.startswith("ps ")))
    return status


def lead(opened: OpenRun, supervisor: Supervisor, door: GateConfig | None) -> int:
    """Runs the ps tasks, the chief and this host's other roles until the run ends. Returns the exit status."""
    launch, config, board = opened.launch, opened.config, SharedState()
    ports = sockets.free_ports(launch.ps)
    address = f"127.0.0.1:{ports[0]}"
    if door:
        about = {"run": opened.run.name, "settings": dataclasses.asdict(config), "shards": launch.ps}
        supervisor.start(Child("gate", partial(run_gate, door, ports[0], about, board)))
    with supervisor.interruptible():
        _preload(config, launch.ps, "worker" if opened.workers else None)
    from tdleaf.chief import Brief

    duty = min(_TESTER_SHARE * max(min(opened.workers, usable_cores()), 1) / max(launch.testers, 1), 1)
    brief = Brief(
        opened.folder, config, launch, address, board, opened.starts, opened.core_minutes, duty, opened.changes
    )
    # The chief gives up first, and says why.
    seat = _seat(address, address, launch.wait_seconds + _STOP_SECONDS, config.game, opened.workers, local=True)
    write_whole(opened.folder / LIVE_FILE, json_bytes({"ps": address, "host": socket.gethostname()}))
    children = [Child(f"ps {index}", partial(_play, "ps", ports, index)) for index in range(launch.ps)]
    children += [Child("chief", partial(_play, "chief", brief), ends_host=True)]
    children += _members("worker", opened.workers, seat)
    children += _members("trainer", launch.trainers if config.mode == "replay" else 0, seat)
    children += _members("tester", launch.testers, seat, opened.examiner, duty, vital=False)
    try:
        for child in children:
            supervisor.start(child)
        if (status := _oversee(supervisor, board)) is None:
            _log.info("Stopping, after a last checkpoint.")
            status = supervisor.stop("chief", _STOP_SECONDS)
    except Error:
        if "chief" in supervisor.names:
            supervisor.stop("chief", _STOP_SECONDS)
        raise
    finally:
        (opened.folder / LIVE_FILE).unlink(missing_ok=True)
    time.sleep(_GOODBYE_SECONDS if door else 0)
    supervisor.kill(*(name for name in supervisor.names if name != "mirror"))
    return status


def _check_welcome(dialer: GateClient, role: str, game: str | None, about: Mapping[str, Any]) -> str:
    try:
        if role == "trainer" and about["settings"]["mode"] != "replay":
            raise InputError(
                f"The run at {dialer.address} has no use for a trainer. Start its chief with --mode replay."
            )
        return trusted_game(about["settings"]["game"], game, f"The run at {dialer.address}")
    except InputError as error:
        with contextlib.suppress(Error):
            dialer.ask("nothing", because=f"its {role} cannot take part. {error}")
        raise


def join(role: str, count: int, dialer: GateClient, launch: Launch, game: str | None, run: str | None = None) -> int:
    """Runs `count` processes of a role for another host's chief, until the run ends. Returns the exit status."""
    with Supervisor() as supervisor:
        with supervisor.interruptible():
            about = dialer.ask_patiently(launch.wait_seconds)
            if run not in (None, about["run"]):
                raise InputError(
                    f"The chief at {dialer.address} trains {about['run']!r}, not {run!r}. Give the same name."
                )
            load_game(game := _check_welcome(dialer, role, game, about))
        listener = sockets.listen_on(sockets.Address("127.0.0.1", 0))
        supervisor.start(Child("tunnel", partial(run_tunnel, dialer, listener), ends_host=True))
        _log.info("Joining the run %s at %s with %s.", about["run"], dialer.address, counted(count, role))
        tunnel = f"127.0.0.1:{listener.getsockname()[1]}"
        seat = _seat(tunnel, str(dialer.address), launch.wait_seconds, game, count, local=False)
        with supervisor.interruptible():
            _preload(Config(**about["settings"] | {"game": game}), about["shards"], None if role == "tester" else role)
        return _serve(supervisor, role, count, seat, launch)


def _outlast(place: str) -> None:
    while mirror.is_live(RunFolder(place)):
        time.sleep(0.5)


def join_here(run: RunFolder, ps_address: str, launch: Launch, game: str) -> int:
    """Runs a tester for a live run on this machine."""
    with Supervisor() as supervisor:
        supervisor.start(Child("watcher", partial(_outlast, run.root), ends_host=True))
        return _serve(
            supervisor, "tester", 1, _seat(ps_address, ps_address, launch.wait_seconds, game, 1, False), launch
        )


def _serve(supervisor: Supervisor, role: str, count: int, seat: ProcessConfig, launch: Launch) -> int:
    with supervisor.interruptible():
        arguments = [RatingRunner.with_files(seat.game, launch.suites, launch.engines)] if role == "tester" else []
    for child in _members(role, count, seat, *arguments, ends_host=True):
        supervisor.start(child)
    while (status := supervisor.poll()) is None and not supervisor.signals:
        pass
    if status == 0:
        _log.info("The run has ended.")
    return status or 0
