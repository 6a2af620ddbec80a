"""`worker` and `trainer`, and the way in which every role joins a chief."""

from tdleaf.cli.common import classic_token, settings_of, token_of
from tdleaf.cli.flags import Call
from tdleaf.cluster.gate.client import GateClient
from tdleaf.cluster.gate.sockets import Address
from tdleaf.cluster.ps.environment import check_tensorflow
from tdleaf.config.settings import Launch
from tdleaf.errors import InputError
from tdleaf.gpu.requirements import check_cards
from tdleaf.host.join import Offer, join
from tdleaf.system.processes import lower_priority


def offer_of(role: str, call: Call, run_name: str | None = None) -> Offer:
    launch = Launch(**settings_of(call)[1])
    count = {
        "worker": launch.worker_count(),
        "trainer": 1 if launch.trainers is None else launch.trainers,
        "tester": 1,
    }[role]
    if count + launch.gpus == 0:
        raise InputError(f"--{role}s must be at least 1.")
    check_cards(launch.gpus)
    if role == "worker":
        lower_priority()
    else:
        check_tensorflow()
    return Offer(role=role, count=count, launch=launch, game=call["game"], rule=call.given.get("rule"), run=run_name)


def join_by_token(role: str, call: Call) -> int:
    address, token = Address.parse(call.arguments[0]), token_of(call)
    if token is None:
        raise InputError("Joining needs an invitation, or the chief's token. Set TDLEAF_TOKEN, or give --token_file.")
    gate = GateClient(address, token)
    if gate.is_volunteer and (role != "worker" or call.given.get("gpus")):
        raise InputError("An invitation is for `tdleaf worker` only, on CPUs. This needs the run's own token.")
    return join(offer_of(role, call), gate)


def join_by_address(role: str, call: Call) -> int:
    run_name, chief, *_ = call.arguments
    return join(offer_of(role, call, run_name), GateClient(Address.parse(chief), classic_token(call, [chief])))


def run(call: Call) -> int:
    return join_by_token("worker", call)


def run_classic(call: Call) -> int:
    return join_by_address("worker", call)


def run_trainer(call: Call) -> int:
    return join_by_token("trainer", call)
