"""Fits the win-rate model of tdleaf/search/score_scale.py to a network's games against itself, or checks it on them."""

import functools
import random

import chess
import numpy as np
from common import parser

from tdleaf.engine.constants import MATE_BOUND
from tdleaf.envs.chess.game import Chess
from tdleaf.envs.game import random_state
from tdleaf.matches.games import play_game
from tdleaf.matches.players import PlayerSpec
from tdleaf.matches.pool import in_order
from tdleaf.runs.players import find_player
from tdleaf.search.chess_search import ChessSearcher
from tdleaf.search.score_scale import ScoreScale, material_share
from tdleaf.search.searcher import Limit
from tdleaf.system.processes import usable_cores

OPENING_PLIES = 6


class Games:
    def __init__(self, player: PlayerSpec, nodes: int) -> None:
        self._searchers = [player.searcher(2) for _ in range(2)]
        self._limits = [Limit(nodes=nodes)] * 2

    def close(self) -> None:
        """Nothing is held but memory."""

    def work(self, seed: int) -> list[tuple[float, ...]]:
        """For each move: its score in pawns, the material, the mover's result, and the predicted win, draw and loss."""
        searcher = self._searchers[0]
        assert isinstance(searcher, ChessSearcher)
        board, pawn, rows = random_state(Chess(), OPENING_PLIES, random.Random(seed).randrange), searcher.pawn, []
        for searcher in self._searchers:
            searcher.new_game(seed)
        outcome = play_game(Chess(), board, self._searchers, self._limits)
        for move, score in zip(outcome.moves, outcome.scores, strict=True):
            if abs(score) < MATE_BOUND:
                result = outcome.result if board.turn == chess.WHITE else -outcome.result
                rows.append((score / pawn, material_share(board), result, *ScoreScale(pawn, board).chances(score)))
            board.push(move)
        return rows


def fit(pawns: np.ndarray, shares: np.ndarray, results: np.ndarray) -> np.ndarray:
    """The middle, and then the spread, with no material and with all. By a search along each in turn."""

    def loss(model: np.ndarray) -> float:
        middle, spread = (np.interp(shares, (0, 1), ends) for ends in (model[:2], model[2:]))
        wins, losses = (0.5 + 0.5 * np.tanh((own - middle) / (2 * spread)) for own in (pawns, -pawns))
        chances = np.select([results > 0, results < 0], [wins, losses], 1 - wins - losses)
        return -float(np.log(chances + 1e-4).mean())

    model = np.array([1, 1, 0.5, 0.5])
    for factor in np.repeat([1.2, 1.05, 1.01], 8):
        for step in np.eye(4):
            model = min((model * factor ** (sign * step) for sign in (0, 1, -1)), key=loss)
    return model


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("player", nargs="?", default="default")
    flags.add_argument("--games", type=int, default=1000)
    flags.add_argument("--nodes", type=int, default=10_000)
    flags.add_argument("--seed", type=int, default=0, help="fit with one, and check with another")
    options = flags.parse_args()
    games = functools.partial(Games, find_player(options.player, options.runs_dir), options.nodes)
    seeds = range(options.seed * 10**6, options.seed * 10**6 + options.games)
    rows = np.array([row for game in in_order(games, seeds, usable_cores()) for row in game])
    pawns, shares, results = rows[:, :3].T
    print("These games' own fit: middle ({:.2f}, {:.2f}), spread ({:.2f}, {:.2f})".format(*fit(pawns, shares, results)))
    predicted = (rows[:, 3] + rows[:, 4] / 2) / 10
    for fifth in range(5):
        own = np.minimum(predicted // 20, 4) == fifth
        real = [100 * np.mean(results[own] == result) for result in (1, 0, -1)]
        print(
            f"{20 * fifth} to {20 * fifth + 20}%: {predicted[own].mean():.1f} points predicted, "
            f"{real[0] + real[1] / 2:.1f} scored; win, draw and loss "
            f"{np.round(rows[own, 3:].mean(axis=0) / 10, 1)} predicted, {np.round(real, 1)} seen"
        )


if __name__ == "__main__":
    main()
