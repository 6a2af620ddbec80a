"""Flags that several commands read in the same way."""

import json
import os
import re
from typing import Any

from tdleaf.cli.commands import SETTINGS
from tdleaf.cli.flags import Call
from tdleaf.config.settings import split_settings
from tdleaf.config.settings_file import read_settings
from tdleaf.envs.chess.codec import parse_fen
from tdleaf.envs.chess.game import Chess, ending
from tdleaf.envs.game import Game
from tdleaf.errors import InputError
from tdleaf.search.searcher import Limit

LIMIT_FLAGS = ("nodes", "depth", "movetime_ms")


def settings_of(call: Call) -> tuple[dict[str, Any], dict[str, Any]]:
    """What is learned, and where it runs: only what the user gave, with flags over the file."""
    stored = read_settings(call["config"]) if "config" in call.given else {}
    flags = {name: value for name, value in call.given.items() if name in SETTINGS}
    if flags.keys() & (rivals := {"nodes", "depth"}):
        stored = {name: value for name, value in stored.items() if name not in rivals}
    return split_settings(stored | flags)


def token_of(call: Call) -> str | None:
    from tdleaf.cluster.gate.tokens import checked_token

    token = call.given.get("token", os.environ.get("TDLEAF_TOKEN") or None)
    return None if token is None else checked_token(token)


def is_address(target: str, runs_dir: str) -> bool:
    """A run may have a colon in its name, and then wins."""
    is_run = os.path.isdir(os.path.join(runs_dir, target)) or "/" in target
    return not is_run and re.search(r":\d+$", target) is not None


def limit_of(call: Call, default: Limit) -> Limit:
    if len(chosen := [name for name in (*LIMIT_FLAGS, "tc") if name in call.given]) > 1:
        raise InputError(f"--{chosen[0]} and --{chosen[1]} are both given. Keep one.")
    return Limit(**{name: call[name] for name in chosen}) if chosen and chosen != ["tc"] else default


def start_of(call: Call, game: Game) -> Any:
    """The game's first state, or the position of --fen."""
    if "fen" not in call.given:
        return game.start()
    if not isinstance(game, Chess):
        raise InputError("--fen is for chess. Leave it out.")
    board = parse_fen(call["fen"])
    if reason := ending(board):
        raise InputError(f"The game is already over in that position ({reason}). Give another --fen.")
    return board


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))
