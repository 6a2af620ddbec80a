"""Which custom games may be imported. Loading one runs its code, so only the user may name it."""

import contextlib
import hashlib
import os
from pathlib import Path

from tdleaf.envs.game import BUILT_IN, same_game
from tdleaf.errors import InputError
from tdleaf.system.processes import state_folder


def trusted_game(wanted: str, named: str | None, source: str) -> str:
    """The name by which to load the game that `source`, a chief or a stored file, asks for."""
    if named is not None and not same_game(wanted, named):
        raise InputError(f"{source} plays {wanted}, not {named}. Change --game, or leave it out.")
    if named is None and wanted not in BUILT_IN:
        raise InputError(f"{source} plays the custom game {wanted!r}. Name its file with --game to let it be imported.")
    return named or wanted


def _mark(game: str) -> Path:
    return state_folder() / "games" / hashlib.sha256(os.fsencode(f"{os.getcwd()}\0{game}")).hexdigest()


def remember(game: str) -> None:
    """Notes that this user has trained a game, by this name and from this folder."""
    with contextlib.suppress(OSError):
        _mark(game).parent.mkdir(parents=True, exist_ok=True)
        _mark(game).touch()


def remembered(game: str) -> str | None:
    """Stands in for --game with a stored run, but never with a chief."""
    return game if game not in BUILT_IN and os.path.exists(_mark(game)) else None
