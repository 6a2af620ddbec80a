"""Training games as files: PGN, or positions for the bullet trainer, in its binary format or as text."""

import functools
import math
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from tdleaf.agents.self_play import ChessSelfPlay
from tdleaf.config.settings import Config
from tdleaf.engine import facade
from tdleaf.engine.constants import MATE_BOUND
from tdleaf.engine.memory import Array
from tdleaf.envs.chess.bulletformat import bullet_boards
from tdleaf.envs.chess.codec import decode_move, unpack
from tdleaf.envs.game import sign
from tdleaf.matches.pgn_writer import pgn_text, play_with_comments
from tdleaf.matches.pool import in_order
from tdleaf.nn.weights import Weights
from tdleaf.search.score_scale import pawn_centipawns


@dataclass(frozen=True, kw_only=True)
class SelfPlayJob:
    """Games differ with `config.seed`, and with `earlier_bytes`, so that adding to a file never repeats it."""

    name: str
    weights: Weights
    config: Config
    start_positions: Array | None = None
    suffix: str = ".pgn"
    earlier_bytes: int = 0


@dataclass(frozen=True)
class WrittenGame:
    data: str | bytes
    positions: int  # that the data holds
    is_finished: bool


class _Writer:
    def __init__(self, job: SelfPlayJob) -> None:
        self._job = job
        self._self_play = ChessSelfPlay(job.config.seed << 64 | job.earlier_bytes, job.start_positions)

    def close(self) -> None:
        """Nothing is held but memory."""

    def work(self, number: int) -> WrittenGame:
        job = self._job
        self._self_play.next_game = number
        game = self._self_play.play(job.weights, job.config, positions=1)
        plies, result = game.plies, None if math.isnan(game.results[0]) else int(game.results[0])
        if job.suffix == ".pgn":
            return WrittenGame(self._pgn(number, plies, result), len(plies), result is not None)
        if result is None:
            return WrittenGame("", 0, is_finished=False)
        after_random_moves = plies[np.flatnonzero(plies["is_random"]).max(initial=-1) + 1 :]  # the result is theirs
        kept = _quiet(after_random_moves)
        if job.suffix == ".txt":
            return WrittenGame(_position_lines(kept, result), len(kept), is_finished=True)
        boards = bullet_boards(kept["root"], kept["score"], sign(kept["side"]) * result)
        return WrittenGame(boards.tobytes(), len(kept), is_finished=True)

    def _pgn(self, number: int, plies: Array, result: int | None) -> str:
        board, name = unpack(plies["root"][0].copy()), self._job.name
        moves = [decode_move(code, board.chess960) for code in plies["move"].tolist()]
        scores = [None if ply["is_random"] else int(ply["score"]) for ply in plies]
        pawns = [pawn_centipawns(self._job.weights)] * 2
        comments = play_with_comments(board, moves, scores, plies["depth"].tolist(), pawns)
        tags = {"Event": "tdleaf selfplay", "Round": str(number + 1), "White": name, "Black": name}
        tags["Termination"] = "unterminated" if result is None else "normal"
        return pgn_text(board, result, tags, comments)


def _quiet(plies: Array) -> Array:
    """The quiet positions without a mate in sight."""
    return plies[(plies["root_quiet"] != 0) & (np.abs(plies["score"]) < MATE_BOUND)]


def _position_lines(plies: Array, result: int) -> str:
    """Scores and the result are White's."""
    scores, points = (sign(plies["side"]) * plies["score"]).tolist(), (result + 1) / 2
    positions = zip(plies["root"], scores, strict=True)
    return "".join(f"{unpack(root).fen()} | {score} | {points:.1f}\n" for root, score in positions)


def play_games(job: SelfPlayJob, games: int, processes: int) -> Generator[WrittenGame, None, None]:
    facade.prepare()
    return in_order(functools.partial(_Writer, job), range(games), min(processes, games))
