"""Training games as text: PGN, or the `FEN | score | result` lines that the bullet trainer converts."""

import functools
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from tdleaf.agents.self_play import ChessSelfPlay
from tdleaf.config.settings import Config
from tdleaf.engine import facade
from tdleaf.engine.constants import MATE_BOUND
from tdleaf.engine.memory import Array
from tdleaf.envs.chess.codec import decode_move, unpack
from tdleaf.envs.chess.pgn_writer import pgn_text
from tdleaf.envs.game import sign
from tdleaf.matches.pool import in_order
from tdleaf.matches.score_comments import play_with_comments
from tdleaf.nn.weights import Weights
from tdleaf.search.score_scale import pawn_centipawns


@dataclass(frozen=True, kw_only=True)
class SelfPlayJob:
    """Games differ with `config.seed`, and with `earlier_bytes`, so that adding to a file never repeats it."""

    name: str
    weights: Weights
    config: Config
    start_positions: Array | None = None
    as_pgn: bool = True
    earlier_bytes: int = 0


@dataclass(frozen=True)
class GameText:
    text: str
    positions: int  # that the text holds
    is_finished: bool


class _Writer:
    def __init__(self, job: SelfPlayJob) -> None:
        self._job = job
        self._self_play = ChessSelfPlay(np.random.default_rng(), start_positions=job.start_positions)

    def close(self) -> None:
        """Nothing is held but memory."""

    def work(self, number: int) -> GameText:
        job = self._job
        self._self_play.set_networks(job.weights)  # which also forgets the last game
        self._self_play.generator = np.random.default_rng([job.config.seed, job.earlier_bytes, number])
        start = self._self_play.random_start(job.config)
        plies, result = self._self_play.play_plies(start, job.config)
        if job.as_pgn:
            return GameText(self._pgn(number, start, plies, result), len(plies), result is not None)
        lines = [] if result is None else _position_lines(plies, result)
        return GameText("".join(lines), len(lines), result is not None)

    def _pgn(self, number: int, start: Array, plies: Array, result: int | None) -> str:
        board, name = unpack(start), self._job.name
        moves = [decode_move(code, board.chess960) for code in plies["move"].tolist()]
        pawns = [pawn_centipawns(self._job.weights)] * 2
        comments = play_with_comments(board, moves, plies["score"].tolist(), plies["depth"].tolist(), pawns)
        tags = {"Event": "tdleaf selfplay", "Round": str(number + 1), "White": name, "Black": name}
        tags["Termination"] = "unterminated" if result is None else "normal"
        return pgn_text(board, result, tags, comments)


def _position_lines(plies: Array, result: int) -> list[str]:
    """The quiet positions without a mate in sight. Scores and the result are White's."""
    kept = plies[(plies["root_quiet"] != 0) & (np.abs(plies["score"]) < MATE_BOUND)]
    scores = (sign(kept["side"]) * kept["score"]).tolist()
    points = (result + 1) / 2
    return [
        f"{unpack(root).fen()} | {score} | {points:.1f}\n" for root, score in zip(kept["root"], scores, strict=True)
    ]


def play_games(job: SelfPlayJob, games: int, processes: int) -> Generator[GameText, None, None]:
    facade.prepare()
    return in_order(functools.partial(_Writer, job), range(games), min(processes, games))
