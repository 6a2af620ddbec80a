"""The roles as child processes.

The parent loads TensorFlow and the compiled engine once, and forks, so that a child starts at once and shares
that memory. It opens no session itself: forking a process that has one can hang.
"""

import dataclasses
import gc
import importlib
import secrets
import socket
from functools import partial
from typing import Any

from tdleaf.agents.game_kinds import kind_of
from tdleaf.agents.networks import parameters_of
from tdleaf.cluster.host_copy import HostCopy
from tdleaf.cluster.protocol import ROLE_NAMES, Layout, ProcessConfig, RunInfo
from tdleaf.cluster.ps.environment import load_tensorflow, release_memory
from tdleaf.config.settings import Config, Launch
from tdleaf.host.supervisor import Child
from tdleaf.system.console import counted
from tdleaf.system.processes import raise_file_limit, usable_cores
from tdleaf.system.user_code import is_user_code

_ENTRY_POINTS = {
    "ps": "tdleaf.cluster.ps.server:serve",
    "chief": "tdleaf.chief:run_chief",
    "worker": "tdleaf.worker_train_distributed:run_worker",
    "gpu": "tdleaf.gpu_worker:run_gpu_worker",
    "trainer": "tdleaf.trainer:run_trainer",
    "tester": "tdleaf.tester:run_tester",
    "reception": "tdleaf.reception:run_reception",
    "rollout": "tdleaf.rollout_worker:run_rollout_worker",
}


def _entry_point(role: str) -> Any:
    if role != "rollout":
        load_tensorflow()
    module, _, function = _ENTRY_POINTS[role].partition(":")
    return getattr(importlib.import_module(module), function)


def run_role(role: str, *arguments: Any) -> None:
    _entry_point(role)(*arguments)


def preload(run: RunInfo, learner: str | None) -> None:
    """`learner` is the role of which there may be many."""
    for role in _ENTRY_POINTS:
        _entry_point(role)
    from tdleaf.cluster.ps.connection import RoleGraph
    from tdleaf.engine import embedding
    from tdleaf.value_model import loss_graph

    kind_of(run.config.game).prepare()
    embedding.prepare()
    if learner:
        parameters = parameters_of(run.config)
        RoleGraph(Layout.of(run), learner)
        loss_graph(parameters.architecture, parameters.shape, run.config.loss)
    raise_file_limit()
    gc.collect()
    release_memory()
    gc.freeze()  # else each child's collector writes to, and so copies, every page of objects


def loopback(ports: list[int]) -> list[str]:
    return [f"127.0.0.1:{port}" for port in ports]


def process_config(
    config: Config, *, ps_addresses: list[str], shown_address: str, wait_seconds: float, learners: int, is_local: bool
) -> ProcessConfig:
    """`config` names the game and the rule as this host may load them."""
    return ProcessConfig(
        ps_addresses=ps_addresses,
        shown_address=shown_address,
        host=socket.gethostname(),
        launch_id=secrets.token_hex(6),
        is_local=is_local,
        wait_seconds=wait_seconds,
        game=config.game,
        rule=config.rule if is_user_code(config.rule) else None,
        learners=max(learners, 1),
        cores=min(usable_cores() / max(learners, 1), 1),
    )


def with_copies(process: ProcessConfig, run: RunInfo) -> ProcessConfig:
    """Makes the memory in which a host's learners share the networks."""
    size = parameters_of(run.config).size
    return dataclasses.replace(process, copies=[HostCopy(size, run.shards) for _ in range(run.config.population)])


def members(role: str, count: int, process: ProcessConfig, *arguments: Any, **traits: Any) -> list[Child]:
    """Processes of one role. Only the first speaks of waits. `traits` are fields of `Child`."""
    return [member(role, index, process, *arguments, **traits) for index in range(count)]


def gpu_workers(count: int, process: ProcessConfig, **traits: Any) -> list[Child]:
    return [member("gpu", index, dataclasses.replace(process, cores=1), index, **traits) for index in range(count)]


def member(role: str, index: int, process: ProcessConfig, *arguments: Any, **traits: Any) -> Child:
    own = dataclasses.replace(process, speaks=process.speaks and index == 0)
    return Child(f"{ROLE_NAMES.get(role, role)} {index}", partial(run_role, role, own, *arguments), **traits)


def workers_text(launch: Launch) -> str:
    cards = f"{counted(launch.gpus, ROLE_NAMES['gpu'])} and " if launch.gpus else ""
    return cards + counted(launch.worker_count(), "worker")
