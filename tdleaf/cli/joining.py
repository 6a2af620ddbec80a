"""`worker`, `trainer` and `tester`: the roles that join a run."""

import socket

from tdleaf.cli.common import is_address, settings_of, token_of
from tdleaf.cli.flags import Call
from tdleaf.cli.status import show_run
from tdleaf.cluster.gate.client import GateClient
from tdleaf.cluster.gate.sockets import Address
from tdleaf.cluster.ps.environment import load_tensorflow
from tdleaf.config.settings import Launch
from tdleaf.envs.trust import remembered, trusted_game
from tdleaf.errors import InputError
from tdleaf.evaluation.rating_jobs import RatingRunner
from tdleaf.host import launch as hosts
from tdleaf.host.open_run import mirroring
from tdleaf.runs import mirror
from tdleaf.runs.folder import RunFolder
from tdleaf.system.processes import usable_cores


def _join(role: str, call: Call, classic: bool = False) -> int:
    launch, token = Launch(**settings_of(call)[1]), None if classic else token_of(call)
    address = Address.parse(call.arguments[classic])
    if not classic and token is None:
        raise InputError("Joining needs the token that the chief printed. Give --token, or set TDLEAF_TOKEN.")
    count = {"worker": usable_cores() if launch.workers is None else launch.workers, "trainer": launch.trainers}.get(
        role, 1
    )
    if count == 0:
        raise InputError(f"--{role}s must be at least 1.")
    return hosts.join(
        role, count, GateClient(address, token), launch, call["game"], call.arguments[0] if classic else None
    )


def worker(call: Call) -> int:
    return _join("worker", call)


def trainer(call: Call) -> int:
    return _join("trainer", call)


def classic_worker(call: Call) -> int:
    return _join("worker", call, classic=True)


def classic_tester(call: Call) -> int:
    return _join("tester", call, classic=True)


def tester(call: Call) -> int:
    if is_address(call.arguments[0], call["runs_dir"]):
        return _join("tester", call)
    run, launch = RunFolder.find(call.arguments[0], call["runs_dir"]), Launch(**settings_of(call)[1])
    game = trusted_game(wanted := run.config().game, call["game"] or remembered(wanted), f"The run {run.name}")
    if mirror.is_live(run):
        if (live := run.read_json(hosts.LIVE_FILE, {})).get("host") != socket.gethostname():
            raise InputError(f"{run.name} is being trained elsewhere. Join its chief: tdleaf tester HOST:PORT")
        return hosts.join_here(run, live["ps"], launch, game)
    examiner = RatingRunner.with_files(game, launch.suites, launch.engines)
    with (
        mirror.held(run) as folder,
        mirroring(run, folder, launch.wait_seconds) as supervisor,
        supervisor.interruptible(),
    ):
        load_tensorflow()
        from tdleaf.tester import rate_stored

        rate_stored(folder, examiner)
    show_run(run)
    return 0
