"""Flags that several commands read in the same way."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tdleaf.cli.commands import SETTINGS
from tdleaf.cli.flags import Call
from tdleaf.config.settings import overruled, split_settings
from tdleaf.config.settings_file import read_settings
from tdleaf.envs.chess.codec import parse_fen
from tdleaf.envs.chess.game import Chess, ending
from tdleaf.envs.game import Game
from tdleaf.errors import InputError
from tdleaf.runs.folder import is_remote
from tdleaf.search.searcher import Limit
from tdleaf.system.processes import usable_cores

_PACE_FLAGS = ("nodes", "depth", "movetime_ms", "tc")


def settings_of(call: Call) -> tuple[dict[str, Any], dict[str, Any]]:
    """What is learned, and where it runs: only what the user gave, with flags over the file."""
    stored = read_settings(call["config"]) if "config" in call.given else {}
    flags = {name: value for name, value in call.given.items() if name in SETTINGS}
    return split_settings(overruled(stored, by=flags))


def token_of(call: Call) -> str | None:
    from tdleaf.cluster.gate.tokens import checked_token, read_token

    if "token_file" in call.given:
        return read_token(Path(call["token_file"]))
    token = os.environ.get("TDLEAF_TOKEN")
    return checked_token(token) if token else None


def classic_token(call: Call, addresses: Sequence[str]) -> str:
    """The given token. If all the `addresses` are this host's, the user's own token does."""
    from tdleaf.cluster.gate.sockets import Address, is_this_host
    from tdleaf.cluster.gate.tokens import own_token

    if token := token_of(call):
        return token
    if not all(is_this_host(Address.parse(address)) for address in addresses):
        raise InputError(
            "Several hosts need a shared secret of 16 characters or more. Set the same TDLEAF_TOKEN on each, or give "
            "--token_file. To make one: python -c 'import secrets; print(secrets.token_hex())'"
        )
    return own_token()


def is_address(target: str, runs_dir: str) -> bool:
    """A run may have a colon in its name, and then wins."""
    is_run = os.path.isdir(os.path.join(runs_dir, target)) or "/" in target
    return not is_run and re.search(r":\d+$", target) is not None


def pace_flag(call: Call) -> str | None:
    """Which one of the limits and the clock is given."""
    chosen = [name for name in _PACE_FLAGS if name in call.given]
    if len(chosen) > 1:
        raise InputError(f"--{chosen[0]} and --{chosen[1]} are both given. Keep one.")
    return chosen[0] if chosen else None


def limit_of(call: Call, default: Limit) -> Limit:
    return Limit(**{name: call[name]}) if (name := pace_flag(call)) else default


def processes_of(call: Call) -> int:
    return call["concurrency"] or usable_cores()


def start_of(call: Call, game: Game) -> Any:
    """The game's first state, or the position of --fen."""
    if "fen" not in call.given:
        return game.start()
    if not isinstance(game, Chess):
        raise InputError("--fen is for chess. Leave it out.")
    board = parse_fen(call["fen"], call.given.get("chess960") or None)
    if reason := ending(board):
        raise InputError(f"The game is already over in that position ({reason}). Give another --fen.")
    return board


def output_path(text: str, *suffixes: str) -> Path:
    if is_remote(text) or (path := Path(text).expanduser()).is_dir():
        raise InputError(f"{text!r} cannot be written. Give the path of a file on this machine.")
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path} does not name a format that can be written. End it in {' or '.join(suffixes)}.")
    return path


def check_replaceable(path: Path, call: Call, data: bytes = b"") -> None:
    """A file is replaced only with --force, or by the same `data`."""
    if path.exists() and not call["force"] and (path.stat().st_size != len(data) or path.read_bytes() != data):
        raise InputError(f"{path} exists already. Give another name, or --force to replace it.")


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))
