import re

import chess
import numpy as np
from support import games_in, pgn_complaints

from tdleaf.envs.chess.game import Chess

FAST = ["--nodes", 200]


def test_games_are_clean_pgn_with_scores_and_true_results(run, tmp_path):
    run("selfplay", "default", "a.pgn", *FAST, "--games", 20, "--varied_starts", 0.7)
    assert "cut short" in run("selfplay", "default", "a.pgn", *FAST, "--games", 20, "--max_plies", 10).out
    games = games_in(tmp_path / "a.pgn")
    assert len({game.end().board().fen() for game in games}) == 40
    for game in games:
        result = {1: "1-0", 0: "1/2-1/2", -1: "0-1", None: "*"}[Chess().result(game.end().board())]
        assert (game.headers["Result"], game.errors) == (result, [])
        assert all(re.fullmatch(r"[+-](\d+\.\d\d|M\d+)/\d+", node.comments[0]) for node in game.mainline())
    assert pgn_complaints(tmp_path / "a.pgn") == ""


def test_lines_are_quiet_and_for_white_on_any_number_of_cores(run, tmp_path):
    for cores in (1, 2):
        run("selfplay", "default", f"{cores}.txt", *FAST, "--games", 30, "--concurrency", cores)
    assert (tmp_path / "1.txt").read_text() == (tmp_path / "2.txt").read_text()
    fens, scores, results = zip(
        *(line.split(" | ") for line in (tmp_path / "1.txt").read_text().splitlines()), strict=True
    )
    boards = [chess.Board(fen, chess960=True) for fen in fens]
    assert set(results) == {"1.0", "0.5", "0.0"}
    assert not any(board.is_check() for board in boards)
    for turn in chess.COLORS:
        own = np.array(
            [(int(s), float(r)) for s, r, board in zip(scores, results, boards, strict=True) if board.turn == turn]
        )
        assert np.corrcoef(own.T)[0, 1] > 0.5


def test_a_game_that_is_cut_short_gives_no_line(run, tmp_path):
    run("selfplay", "default", "a.txt", *FAST, "--games", 5, "--max_plies", 4, "--varied_starts", 0)
    assert (tmp_path / "a.txt").read_text() == ""
