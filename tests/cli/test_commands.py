import sys

import chess
import chess.pgn
import numpy as np
import onnxruntime
import pytest
from support import FIXTURES, TOKEN, free_port, program, random_boards

import tdleaf
from tdleaf.cli.commands import COMMANDS
from tdleaf.engine.facade import Engine, new_table
from tdleaf.envs.chess.codec import pack
from tdleaf.evaluation.players import find_player

MATE = "k7/8/1K6/8/8/8/8/7R w - - 0 1"


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("trian", "Did you mean 'train'"),
        ("train", "RUN is missing"),
        ("train r --minuts 1", "Did you mean 'minutes'"),
        ("train r --minutes soon", "takes a number"),
        ("train r --workers 0", "tdleaf chief"),
        ("train ../r", "cannot name a run"),
        ("train r --config absent.toml", "Cannot read absent.toml"),
        ("train r --start_positions absent.pgn", "Cannot read absent.pgn"),
        ("train r --game absent:Game", "Cannot load the game"),
        ("chief r --token short", "too short"),
        ("worker 127.0.0.1:1", "--token"),
        ("status r", "no run at"),
        ("match material random --nodes 1 --depth 1", "Keep one"),
        ("match material random --tc fast", "10+0.1"),
        ("match material uci:absent", "no program"),
        ("match default random --game connect4", "plays chess, not connect4"),
        ("export random", "no network"),
        ("play --fen 8/8", "not a FEN"),
    ],
)
def test_a_wrong_call_exits_2_with_one_line_and_leaves_nothing(run, tmp_path, words, complaint):
    done = run(*words.split(), status=2)
    assert complaint in done.err
    assert (done.out, done.err.count("\n")) == ("", 1)
    assert not any(path.is_file() for path in tmp_path.rglob("*"))


def test_each_command_has_help():
    for command in COMMANDS.values():
        assert all(flag.name in command.help() for flag in command.flags)


def test_flags_may_be_spelled_as_elsewhere():
    given = (
        COMMANDS["train"]
        .parse(["--runs-dir=a-b", "r", "--no-tuning", "--positions", "1e7", "--suites=x", "--suites=y"])
        .given
    )
    assert given == {"runs_dir": "a-b", "tuning": False, "positions": 10**7, "suites": ("x", "y")}


@pytest.mark.parametrize(
    "words",
    [
        ["--help"],
        ["uci"],
        ["play"],
        ["match", "default", "random", "--games=2", "--depth=1"],
        ["suite", "default", "s.epd"],
        ["report", FIXTURES / "run-1", "--output=r.html"],
    ],
    ids=lambda words: words[0],
)
def test_tensorflow_is_not_loaded(run, tmp_path, words):
    (tmp_path / "s.epd").write_text(f"{MATE} bm Rh8;")
    imports = run(*words, command=[sys.executable, "-X", "importtime", "-m", "tdleaf"]).err
    assert " tdleaf.cli" in imports
    assert "tensorflow" not in imports


def test_a_worker_gives_up_at_its_deadline(run):
    done = run("worker", f"127.0.0.1:{free_port()}", "--token", TOKEN, "--wait_seconds", 1, status=1)
    assert "Waiting for the chief at 127.0.0.1" in done.err
    assert "Gave up after 1 s" in done.err


def test_a_person_plays_takes_back_and_wins(run, tmp_path):
    done = run("play", "--fen", MATE, "--depth", 3, text="undo\nRh9\nh1h2\nundo\nhint\nrh8\n")
    for expected in (
        "no move of yours",
        "'Rh9' is not a legal move",
        "Reply: Kb8",
        "Hint: Rh8#",
        "You win by checkmate",
        "8  k  . ",
    ):
        assert expected in done.out
    run("play", "random", "--second", text="resign\n")
    with open(tmp_path / "games.pgn") as file:
        first, second = chess.pgn.read_game(file), chess.pgn.read_game(file)
    assert (str(first.mainline_moves()), first.headers["Result"]) == ("1. Rh8#", "1-0")
    assert (second.headers["Black"], second.headers["Result"]) == ("You", "1-0")


def test_exports_agree_with_the_engine(run, tmp_path):
    run("export", "default", "net.onnx"), run("export", "default")
    boards, engine, compiled = random_boards(50), Engine(find_player("default", "").weights, new_table(1)), []
    features = np.array([tdleaf.load().features(board) for board in boards])
    for board in boards:
        engine.set_position(pack(board))
        compiled.append(engine.evaluate())
    values, centipawns = onnxruntime.InferenceSession(str(tmp_path / "net.onnx")).run(None, {"features": features})
    assert np.sqrt(np.mean((centipawns - compiled) ** 2)) < 0.02 * np.std(compiled)
    assert values == pytest.approx(
        [tdleaf.load(tmp_path / "default.safetensors").evaluate(board) for board in boards], abs=1e-4
    )


def test_explain_follows_the_rule_and_moves_values_toward_their_returns(run):
    rows = {}
    for line in run("explain", "default", "--td_lambda", 0.5, "--plies", 5).out.splitlines():
        if line.startswith("  "):
            rows.setdefault(line[2:23].strip(), []).append(line[23:])
    values, errors, returns, after = (
        np.array([float(text.split()[0]) for text in rows[name]])
        for name in ("value", "TD error", "λ-return", "value after update")
    )
    assert errors[:-1] == pytest.approx(np.diff(values), abs=2e-4)
    assert returns[0] == pytest.approx(values[0] + errors @ 0.5 ** np.arange(5), abs=4e-4)
    assert np.sum((after - returns) ** 2) < np.sum((values - returns) ** 2)
    board = chess.Board()
    for move in rows["principal variation"][0].split():
        board.push_san(move)
    assert board.fen() == rows["leaf"][0]


def test_bench_and_doctor(run):
    program("stockfish")
    result = run("bench", "--json").json
    assert result["ratio"] == pytest.approx(result["nodes_per_second"] / result["stockfish_nodes_per_second"], abs=0.01)
    assert "serves on loopback" in run("doctor").out
