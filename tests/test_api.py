import sys

import chess
import pytest
from support import ROOT

import tdleaf
from tdleaf.runs.checkpoints import newest_checkpoint
from tdleaf.runs.folder import RunFolder


def test_the_public_names():
    expected = ["Config", "Error", "Game", "Player", "SearchResult", "__version__", "check_game", "load", "train"]
    assert [name for name in dir(tdleaf) if getattr(tdleaf, name)] == expected
    assert (ROOT / "tdleaf" / "py.typed").exists()


def test_search_and_evaluate():
    player, board = tdleaf.load(), chess.Board("k7/8/1K6/8/8/8/8/7R w - - 0 1")
    result = player.search(board, depth=4)
    assert (board.san(result.move), result.mate, result.value) == ("Rh8#", 1, 1)
    assert player.evaluate(board) > 0.5
    assert player.search(chess.Board(), nodes=5000) == player.search(chess.Board(), nodes=5000)
    board.push(result.move)
    assert (player.evaluate(board), player.search(board).move) == (-1, None)


@pytest.mark.parametrize("board", [chess.Board(None), "e4", chess.Board.from_chess960_pos(1)])
def test_nothing_illegal_reaches_the_engine(board):
    with pytest.raises(tdleaf.Error):
        tdleaf.load("material").search(board, depth=1)


def test_training_from_a_process_with_tensorflow_stops_when_the_callback_raises(tmp_path):
    def enough(progress):
        if progress["updates"]:
            raise StopIteration(progress["updates"])

    with pytest.raises(StopIteration) as stop:
        tdleaf.train("r", tdleaf.Config(game="tictactoe", hidden=8), runs_dir=tmp_path, workers=1, on_progress=enough)
    assert newest_checkpoint(RunFolder(str(tmp_path / "r"))).total("updates") >= stop.value.value
    with pytest.raises(tdleaf.Error, match="cannot change to 9"):
        tdleaf.train("r", runs_dir=tmp_path, hidden=9)


def test_the_example(run):
    lines = run(ROOT / "examples" / "train_and_play.py", command=[sys.executable]).out.splitlines()
    assert int(lines[-7].split()[0].replace(",", "")) >= 100_000
    assert chess.Board().parse_san(lines[-6].split()[0])


@pytest.mark.parametrize(
    "fen",
    [
        "8/8/8/4k3/8/8/8/KQ6 w - - 0 1",
        "8/8/8/4k3/8/8/8/KR6 w - - 0 1",
        "kr6/8/8/8/3K4/8/8/8 b - - 0 1",
        "4k3/8/4K3/4P3/8/8/8/8 w - - 0 1",
        "8/8/3k4/8/8/3K4/3P3P/8 w - - 0 1",
        "6k1/5pp1/8/8/8/8/P4PP1/6K1 w - - 0 1",
    ],
)
def test_the_bundled_network_wins_plain_endings(fen):
    player, board = tdleaf.load(), chess.Board(fen)
    while not board.is_game_over() and board.halfmove_clock < 100:
        board.push(player.search(board, nodes=50_000).move)
    assert board.is_checkmate()
    assert board.turn != chess.Board(fen).turn
