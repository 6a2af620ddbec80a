"""`deploy`."""

from tdleaf.agents.schedule import for_new_run
from tdleaf.cli.common import settings_of
from tdleaf.cli.flags import Call
from tdleaf.config.settings import Config, Launch
from tdleaf.deploy import Fleet
from tdleaf.deploy.kubernetes import manifests
from tdleaf.deploy.slurm import batch_script
from tdleaf.envs.game import load_game
from tdleaf.errors import InputError, suggest
from tdleaf.gpu.requirements import check_settings
from tdleaf.matches.players import RESERVED_NAMES
from tdleaf.runs.folder import check_name
from tdleaf.system.user_code import is_user_code

_SCHEDULERS = ("kubernetes", "slurm")


def run(call: Call) -> None:
    scheduler, name = [*call.arguments, "run"][:2]
    if scheduler not in _SCHEDULERS:
        raise InputError(f"There is no scheduler {scheduler!r}. {suggest(scheduler, _SCHEDULERS)}")
    check_name(name)
    if name in RESERVED_NAMES:
        raise InputError(f"{name!r} is another player's name. Give the run its own.")
    learned, where = settings_of(call)
    config = Config(**learned)  # a mistake is better found here than in the queue
    if not is_user_code(config.game):
        load_game(config.game)
    if Launch(**where).gpus and not where.get("init_from"):
        check_settings(for_new_run(config.changed({"mode": "gpu"} | learned)))
    fleet = Fleet(run=name, settings=learned | where, hosts=call["hosts"], cores=call["cores"])
    print(manifests(fleet, call["image"]) if scheduler == "kubernetes" else batch_script(fleet), end="")
