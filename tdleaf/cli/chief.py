"""`chief`, which lets in a token's holders, and the classic chief, which also has a list of addresses."""

import logging
import shlex
import socket
import sys

from tdleaf.cli.common import classic_token, token_of
from tdleaf.cli.flags import Call
from tdleaf.cli.train import train
from tdleaf.cluster.gate import sockets
from tdleaf.cluster.gate.server import GateConfig
from tdleaf.cluster.gate.tokens import TOKEN_FILE, run_token
from tdleaf.cluster.start import Start
from tdleaf.errors import Error, InputError
from tdleaf.system.console import print_if_heard
from tdleaf.system.user_code import is_user_code

_log = logging.getLogger(__name__)


def run(call: Call) -> int:
    given_token = token_of(call)
    if given_token and call["new_token"]:
        raise InputError("--new_token makes a token, but one is given too. Unset TDLEAF_TOKEN, or leave the flag out.")
    listener = sockets.listen_on(sockets.Address.parse(call["listen"]))

    def open_gate(start: Start) -> GateConfig:
        token = run_token(start.held.path, given_token, renew=bool(call["new_token"]))
        _show_how_to_join(start, listener, None if given_token else token)
        return GateConfig(listener, token, start.held.path)

    return train(call, open_gate)


def run_classic(call: Call) -> int:
    hosts = [host for argument in call.arguments[1:] for host in argument.split(",")]
    try:
        places = [place for host in hosts for place in sockets.Address.parse(host).resolve()]
    except Error as error:
        raise InputError(str(error)) from error
    listed = frozenset(sockets.plain_ip(place[4][0]) for place in places)
    token = classic_token(call, hosts)
    listener = sockets.listen_on(sockets.Address.parse(call.arguments[1]))

    def open_gate(start: Start) -> GateConfig:
        _log.info("Letting in %s on port %d.", ", ".join(sorted(listed)), listener.getsockname()[1])
        return GateConfig(listener, token, start.held.path, listed)

    return train(call, open_gate, testers=0)


def _show_how_to_join(start: Start, listener: socket.socket, token: str | None) -> None:
    """`token` is None if the user has given it. Only a terminal shows a token, so that no log file holds one."""
    first, *others = sockets.own_addresses(sockets.Address(*listener.getsockname()[:2]))
    config, command, advice = start.run.config, ["tdleaf", "worker", str(first)], ", with the same TDLEAF_TOKEN"
    if token and sys.stdout.isatty():
        command, advice = [f"TDLEAF_TOKEN={token}", *command], ""
    elif token:
        command, advice = [*command, "--token_file", str(start.held.place / TOKEN_FILE)], ", with a copy of that file"
    if is_user_code(config.game):
        command += ["--game", config.game]
    if is_user_code(config.rule):
        command += ["--rule", config.rule]
    _log.info("To add a machine, run this on it%s:", advice)
    print_if_heard([shlex.join(command)])
    if others:
        _log.info("This machine is also at %s.", ", ".join(map(str, others)))
