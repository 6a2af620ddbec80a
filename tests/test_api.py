import chess
import chess.variant
import nbclient
import nbformat
import pandas
import pytest
from support import FIXTURES, ROOT, WARM_PYTHON, random_boards

import tdleaf
from tdleaf.runs.checkpoints import newest_checkpoint
from tdleaf.runs.description import read_description
from tdleaf.runs.folder import RunFolder


def test_the_public_names():
    expected = "Config Episode Error Game Player Samples SearchResult "
    expected += "__version__ check_game compare load match read_metrics train"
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


def test_many_states_are_evaluated_as_each_would_be_and_weights_are_copies():
    player, boards = tdleaf.load(), [*random_boards(5), chess.Board("k6R/8/1K6/8/8/8/8/8 b - - 0 1")]
    values = player.evaluate_many(iter(boards))
    player.weights["input"][:] = 0
    assert values == pytest.approx([player.evaluate(board) for board in boards], abs=1e-6)
    assert (values[-1], len(player.evaluate_many([])), player.weights["input"].any()) == (-1, 0, True)


def first_move(board):
    return next(iter(board.legal_moves))


def test_an_opponent_may_be_a_function():
    assert tdleaf.match("default", first_move, games=4, nodes=300)["wins"] == 4
    assert tdleaf.match(first_move, "default", games=2, nodes=300, concurrency=2)["losses"] == 2


@pytest.mark.parametrize(
    "call",
    [
        lambda: tdleaf.Config(exploration=0.1),
        lambda: tdleaf.load(3),
        lambda: tdleaf.load().evaluate_many(chess.Board()),
        lambda: tdleaf.load("tictactoe"),
        lambda: tdleaf.load("random").weights,
        lambda: tdleaf.train("r", {"hidden": 8}),
        lambda: tdleaf.train("r", rule_args=3),
        lambda: tdleaf.match("default", None),
        lambda: tdleaf.match("default", "material", games="many"),
        lambda: tdleaf.match("default", lambda board: 1 / 0, games=2, nodes=10),
        lambda: tdleaf.compare("s", {"td_lambda": 0.5}),
        lambda: tdleaf.compare("s", {"td_lambda": [0.5, 0.9]}, td_lambda=1),
        lambda: tdleaf.read_metrics("absent"),
    ],
)
def test_every_expected_failure_is_a_tdleaf_error(call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tdleaf.Error):
        call()


def test_a_study_varies_an_argument_of_a_rule(tmp_path):
    settings = {"game": "tictactoe", "rule": f"{ROOT}/examples/own_rule.py:rule", "positions": 500, "workers": 1}
    result = tdleaf.compare("s", {"rule_args.blunder": [0.05, 2]}, seeds=1, games=10, runs_dir=tmp_path, **settings)
    assert [arm["settings"] for arm in result["arms"]] == [{"rule_args.blunder": 0.05}, {"rule_args.blunder": 2}]
    stored = [
        read_description(RunFolder(path.parent)).config.rule_args for path in sorted(tmp_path.glob("s/*/run.json"))
    ]
    assert stored == [{"blunder": 0.05}, {"blunder": 2}]
    with pytest.raises(tdleaf.Error, match="is a study"):
        tdleaf.read_metrics("s", runs_dir=tmp_path)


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
