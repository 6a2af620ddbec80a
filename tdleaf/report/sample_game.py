"""A game of a network against itself, as frames to step through."""

import contextlib
from typing import Any

import chess
import numpy as np

from tdleaf.envs.chess.game import Chess
from tdleaf.envs.chess.notation import move_text
from tdleaf.envs.game import load_game, sign
from tdleaf.matches.openings import generated_opening
from tdleaf.matches.players import PlayerSpec
from tdleaf.search.searcher import Limit

_MAX_PLIES = 240


def sample_game(player: PlayerSpec) -> list[dict[str, Any]]:
    """A chess frame has the 64 `squares` from a8, and another game's has its state's `text`."""
    game = load_game(player.game)
    is_chess = isinstance(game, Chess)
    state = generated_opening(game, np.random.default_rng(1)) if is_chess else game.start()
    frames = []
    caption = "After a random opening" if is_chess else "The start"
    last: list[int] = []
    with contextlib.closing(player.searcher(1)) as searcher:
        while True:
            result = game.result(state)
            found = searcher.search(state, Limit(nodes=2000) if is_chess else Limit(depth=2))
            value = sign(game.player(state)) * found.value if result is None else result
            frame = {"caption": caption + ("" if result is None else " (game over)"), "value": round(value, 3)}
            picture = {"squares": "".join(str(state).split()), "last": last} if is_chess else {"text": str(state)}
            frames.append(frame | picture)
            if result is not None or len(frames) > _MAX_PLIES:
                return frames
            number = f"{state.fullmove_number}{'.' if state.turn else '...'}" if is_chess else f"{len(frames)}."
            caption = f"{number} {move_text(state, found.move)}"
            if is_chess:
                last = [chess.square_mirror(square) for square in (found.move.from_square, found.move.to_square)]
            state = game.play(state, found.move)
