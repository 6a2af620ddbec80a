import re
import struct

import chess
import numpy as np
import pytest
from support import TDLEAF, games_in, pgn_complaints, program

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
        run("selfplay", "default", f"{cores}.txt", *FAST, "--games", 30, "--concurrency", cores, "--seed", 1)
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


def test_bulletformat_has_the_positions_of_the_lines_from_the_movers_side(run, tmp_path):
    for name in ("a.txt", "a.bf"):
        run("selfplay", "default", name, *FAST, "--games", 10, "--seed", 1)
    lines = [line.split(" | ") for line in (tmp_path / "a.txt").read_text().splitlines()]
    stored = list(struct.iter_unpack("<Q16shBBB3x", (tmp_path / "a.bf").read_bytes()))
    assert len(stored) == len(lines) > 200
    for (fen, score, result), record in zip(lines, stored, strict=True):
        board, score, result = chess.Board(fen, chess960=True), int(score), round(2 * float(result))
        if board.turn == chess.BLACK:
            board, score, result = board.mirror(), -score, 2 - result
        codes = [piece.piece_type - 1 + 8 * (not piece.color) for _, piece in sorted(board.piece_map().items())]
        pieces = sum(code << 4 * at for at, code in enumerate(codes)).to_bytes(16, "little")
        assert record == (board.occupied, pieces, score, result, board.king(chess.WHITE), board.king(chess.BLACK) ^ 56)
    (tmp_path / "a.bf").rename(tmp_path / "a.bin")
    assert "bullet's training data" in run("train", "r", "--start_positions", "a.bin", status=2).err


def test_a_game_that_is_cut_short_gives_no_line(run, tmp_path):
    run("selfplay", "default", "a.txt", *FAST, "--games", 5, "--max_plies", 4, "--varied_starts", 0)
    assert (tmp_path / "a.txt").read_text() == ""


def test_commands_that_run_at_once_write_different_games(start, tmp_path):
    for process in [start("selfplay", "default", name, *FAST, "--games", 10) for name in ("a.pgn", "a.pgn", "b.pgn")]:
        process.finish()
    games = games_in(tmp_path / "a.pgn") + games_in(tmp_path / "b.pgn")
    assert len({str(game.mainline_moves()) for game in games}) == 30


def test_a_mate_is_counted_in_plies(run, tmp_path):
    (tmp_path / "mate.epd").write_text("k7/8/2K5/8/8/8/8/7R w - - 0 1")
    flags = ["--openings", "mate.epd", "--games", 2, "--depth", 8, "--pgn", "a.pgn"]
    run("match", "default", f"uci:{program('stockfish')}", *flags)
    for game in games_in(tmp_path / "a.pgn"):
        assert [node.comments[0].partition("/")[0] for node in game.mainline()] == ["+M3", "-M2", "+M1"]


@pytest.mark.parametrize("command", ["selfplay default", "match default material --pgn", "rate default material --pgn"])
def test_a_failed_write_leaves_whole_games_names_its_file_and_keeps_the_result(run, tmp_path, command):
    limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 24; exec "$@"', "sh", *TDLEAF]
    done = run(*command.split(), "a.pgn", *FAST, "--games", 100, "--concurrency", 1, command=limited, status=1)
    assert "Cannot write a.pgn" in done.err
    assert re.search(r"(1-0|0-1|1/2|\*)\n\n$", (tmp_path / "a.pgn").read_text())
    assert "selfplay" in command or "material" in done.out
