import chess
import chess.variant
import nbclient
import nbformat
import pandas
import pytest
from support import FIXTURES, ROOT, WARM_PYTHON

import tdleaf
from tdleaf.runs.checkpoints import newest_checkpoint
from tdleaf.runs.folder import RunFolder


def test_the_public_names():
    expected = (
        "Config Episode Error Game Player Samples SearchResult __version__ check_game load match read_metrics train"
    )
    assert [name for name in dir(tdleaf) if getattr(tdleaf, name)] == expected.split()
    assert (ROOT / "tdleaf" / "py.typed").exists()


def test_search_and_evaluate():
    player, board = tdleaf.load(), chess.Board("k7/8/1K6/8/8/8/8/7R w - - 0 1")
    result = player.search(board, depth=4)
    assert (board.san(result.move), result.mate, result.value) == ("Rh8#", 1, 1)
    assert player.evaluate(board) > 0.5
    assert player.search(chess.Board(), nodes=5000) == player.search(chess.Board(), nodes=5000)
    board.push(result.move)
    assert (player.evaluate(board), player.search(board).move) == (-1, None)


@pytest.mark.parametrize("board", [chess.Board(None), "e4", chess.variant.AtomicBoard()])
def test_nothing_illegal_reaches_the_engine(board):
    with pytest.raises(tdleaf.Error):
        tdleaf.load("material").search(board, depth=1)


def test_training_from_a_process_with_tensorflow_stops_when_the_callback_raises(tmp_path, tensorflow):
    def enough(progress):
        if progress["updates"]:
            raise StopIteration(progress["updates"])

    with pytest.raises(StopIteration) as stop:
        tdleaf.train("r", tdleaf.Config(game="tictactoe", hidden=8), runs_dir=tmp_path, workers=1, on_progress=enough)
    assert newest_checkpoint(RunFolder(str(tmp_path / "r"))).state.total.updates >= stop.value.value
    with pytest.raises(tdleaf.Error, match="cannot change to 9"):
        tdleaf.train("r", runs_dir=tmp_path, hidden=9)


def test_the_example(run):
    lines = run(ROOT / "examples" / "train_and_play.py", command=WARM_PYTHON).out.splitlines()
    assert int(lines[-7].split()[0].replace(",", "")) >= 50_000
    assert chess.Board().parse_san(lines[-6].split()[0])


def test_chess960_castling_is_the_kings_move_onto_its_rook():
    board = chess.Board("2rkr3/2p1p3/8/8/8/8/8/RK6 w A - 0 1", chess960=True)
    assert board.san(tdleaf.load().search(board, depth=3).move) == "O-O-O#"


def test_a_match_takes_players_names_and_odds():
    result = tdleaf.match(tdleaf.load("reference"), "reference", games=10, nodes=(3000, 30), concurrency=1)
    assert (result["games"], result["wins"] >= 9, result["elo_low"] > 0) == (10, True, True)
    with pytest.raises(tdleaf.Error, match="one for each"):
        tdleaf.match("material", "random", nodes=(1, 2, 3))


@pytest.mark.parametrize("name", ["run-1", "run-2"])
def test_metrics_are_flat_rows(name):
    rows = tdleaf.read_metrics(FIXTURES / name)
    assert not any(isinstance(value, list | dict) for row in rows for value in row.values())
    progress = pandas.DataFrame(tdleaf.read_metrics(name, "progress", runs_dir=FIXTURES))
    assert progress.positions.is_monotonic_increasing
    assert (set(progress.network), progress.refused_stale.sum()) == ({"main"}, 0)


def test_the_notebook_runs_in_a_real_kernel(tmp_path):
    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", as_version=4)
    assert "POSITIONS = " in notebook.cells[1].source
    notebook.cells.insert(2, nbformat.v4.new_code_cell("POSITIONS, SEEDS, GAMES = 10_000, 1, 20"))
    in_a_cell = "def mine(episode, config): ...\ntry: tdleaf.train('r', rule=mine)\nexcept tdleaf.Error as e: print(e)"
    notebook.cells.append(nbformat.v4.new_code_cell(in_a_cell))
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 2
    assert "Put it in a file" in outputs[-1]["text"]
