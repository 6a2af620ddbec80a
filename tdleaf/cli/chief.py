"""`chief`, which lets in a token's holders, and the classic chief, which lets in a list of addresses."""

import logging
import shlex
import socket

from tdleaf.cli.common import token_of
from tdleaf.cli.flags import Call
from tdleaf.cli.train import train
from tdleaf.cluster.gate import sockets
from tdleaf.cluster.gate.server import GateConfig
from tdleaf.cluster.gate.tokens import run_token
from tdleaf.cluster.start import Start
from tdleaf.config.settings import Config
from tdleaf.errors import Error, InputError
from tdleaf.system.console import print_if_heard
from tdleaf.system.user_code import is_user_code

_log = logging.getLogger(__name__)


def run(call: Call) -> int:
    given_token = token_of(call)
    is_secret = given_token is not None and "token" not in call.given  # a scheduler's, which stays out of its logs
    listener = sockets.listen_on(sockets.Address.parse(call["listen"]))

    def open_gate(start: Start) -> GateConfig:
        token = run_token(start.held.path, given_token)
        _invite(start.run.config, listener, None if is_secret else token)
        return GateConfig(listener, token)

    return train(call, open_gate)


def run_classic(call: Call) -> int:
    hosts = [host for argument in call.arguments[1:] for host in argument.split(",")]
    try:
        places = [place for host in hosts for place in sockets.Address.parse(host).resolve()]
    except Error as error:
        raise InputError(str(error)) from error
    listed = frozenset(sockets.plain_ip(place[4][0]) for place in places)
    listener = sockets.listen_on(sockets.Address.parse(call.arguments[1]))

    def open_gate(_: Start) -> GateConfig:
        _log.info("Letting in %s on port %d.", ", ".join(sorted(listed)), listener.getsockname()[1])
        _log.warning("Every user of those hosts can join, and so run code here. `tdleaf chief` asks for a token.")
        return GateConfig(listener, listed=listed)

    return train(call, open_gate, testers=0)


def _invite(config: Config, listener: socket.socket, token: str | None) -> None:
    first, *others = sockets.own_addresses(sockets.Address(*listener.getsockname()[:2]))
    command = ["tdleaf", "worker", str(first)]
    if token:
        command += ["--token", token]
    if is_user_code(config.game):
        command += ["--game", config.game]
    if is_user_code(config.rule):
        command += ["--rule", config.rule]
    _log.info("To add a machine, run this on it%s:", "" if token else ", with the same TDLEAF_TOKEN")
    print_if_heard([shlex.join(command)])
    if others:
        _log.info("This machine is also at %s.", ", ".join(map(str, others)))
