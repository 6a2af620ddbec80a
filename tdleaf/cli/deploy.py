"""`deploy`."""

from tdleaf.cli.common import settings_of
from tdleaf.cli.flags import Call
from tdleaf.config.settings import Config, Launch
from tdleaf.deploy.kubernetes import manifests
from tdleaf.deploy.slurm import batch_script
from tdleaf.errors import InputError, suggest
from tdleaf.runs.folder import check_name

_SCHEDULERS = ("kubernetes", "slurm")


def deploy(call: Call) -> None:
    scheduler, run = [*call.arguments, "run"][:2]
    if scheduler not in _SCHEDULERS:
        raise InputError(f"There is no scheduler {scheduler!r}. {suggest(scheduler, _SCHEDULERS)}")
    check_name(run)
    learned, where = settings_of(call)
    Config(**learned), Launch(**where)  # a mistake is better found here than in the queue
    fleet = run, learned | where, call["hosts"], call["cores"]
    print(manifests(*fleet, call["image"]) if scheduler == "kubernetes" else batch_script(*fleet), end="")
