import os
import pty
import re
import shlex
import shutil
import subprocess
import sys

import chess
import chess.pgn
import numpy as np
import onnxruntime
import pytest
from support import FIXTURES, TDLEAF, WITH_TOKEN, free_port, games_in, needs_root, random_boards

import tdleaf
from tdleaf.cli.commands import CLASSIC, COMMANDS, SETTINGS
from tdleaf.engine.facade import Engine
from tdleaf.engine.memory import new_table
from tdleaf.engine.search_params import PLAY
from tdleaf.envs.chess.codec import pack
from tdleaf.runs.players import find_player

MATE = "k7/8/1K6/8/8/8/8/7R w - - 0 1"


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("trian", "Did you mean 'train'"),
        ("train", "RUN is missing"),
        ("train r --minuts 1", "Did you mean 'minutes'"),
        ("train r --minutes soon", "--minutes must be a number from 0.001"),
        ("train r --workers 0", "tdleaf chief"),
        ("train ../r", "cannot name a run"),
        ("train r --config absent.toml", "Cannot read absent.toml"),
        ("train r --start_positions absent.pgn", "Cannot read absent.pgn"),
        ("train r --game absent:Game", "Cannot load the game"),
        ("train default", "another player's name"),
        ("train r --minutes nan", "--minutes must be a number from 0.001"),
        ("train r --rule absent.py:rule", "Cannot load the rule"),
        ("train r --architecture attack-states --game connect4", "is for chess"),
        ("train r --init_from absent", "no run at"),
        ("train r --init_from material", "cannot begin as material"),
        ("train r --init_from reference --hidden 8", "cannot be narrower"),
        ("train r --init_from reference --buckets 2", "buckets = 8"),
        ("train r --init_from reference --game connect4", "plays chess, not connect4"),
        ("match material random --nodes 1,2,3", "one for each of two players"),
        ("rate material", "from 2 to"),
        ("rate material random --anchor default=0", "not among the players"),
        ("rate material random --anchor material=high", "a player and its Elo"),
        ("compare s", "needs something to compare"),
        ("compare s --vary td_lambda=0.5,2", "from 0 to 1, not 2."),
        ("compare s --vary rule_args.step=1,2", "rule_args"),
        ("compare s --vary lambda=0,1", "Did you mean 'td_lambda'"),
        ("compare s --vary hidden=8,512 --init_from reference", "cannot be narrower"),
        ("compare s --vary seed=1,2", "Give --seeds"),
        ("compare s --vary hidden=8,16 --minutes inf", "equal budget"),
        ("selfplay default games.csv", ".pgn or .txt"),
        ("selfplay random games.pgn", "no network"),
        ("play --level 21", "from 0 to 20"),
        (f"report {FIXTURES / 'run-1'} --output x.pdf", "End it in .html"),
        ("chief r --token_file absent", "Cannot read the token"),
        ("worker 127.0.0.1:1", "TDLEAF_TOKEN"),
        ("match defualt material", "Did you mean 'default'"),
        ("match stockfish material", "Did you mean 'uci:stockfish'"),
        ("train r --king_buckets 4 --architecture attack-states", "--architecture nnue"),
        ("train r --nomirror --architecture attack-states", "--architecture nnue"),
        ("train r --game openspiel:backgammon", "chance"),
        ("train r --game openspiel:phantom_ttt", "perfect information"),
        ("train r --game openspiel:othelo", "Did you mean 'othello'"),
        ("train r --roll_back 3", "roll"),
        ("distil default plain.bin", ".safetensors"),
        ("distil random plain.safetensors", "no network"),
        ("worker 127.0.0.1:1 --token secret", "no flag --token"),
        ("train r --architecture nnue --king_layout 0,1", "32 for files a to d"),
        ("train r --gradient_delay 4 --local_steps 2", "Leave local_steps out"),
        ("export reference x.nnue", "tdleaf distil reference"),
        ("deploy kubernetes --runs_dir runs", "a full path"),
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
    assert list(tmp_path.iterdir()) == []


def test_help_has_groups_an_example_that_parses_and_a_sentence_for_each_flag():
    for command in [*COMMANDS.values(), *CLASSIC.values()]:
        command.parse(shlex.split(command.example))
        text = " ".join(command.help().split())
        assert command.example in text and max(map(len, command.help().splitlines())) <= 100
        for flag in command.flags:
            assert re.fullmatch(r"\S+ .+\.", flag.help) and f"{flag.spelling} {flag.explanation}" in text
        assert len({flag.help for flag in command.flags}) == len(command.flags)
    train = COMMANDS["train"].help()
    assert train.index("--minutes MINUTES") < train.index("The network:") < train.index("--td_lambda LAMBDA")
    assert {flag.name for flag in COMMANDS["train"].flags} >= set(SETTINGS) - {"networks", "imported_from"}


def test_export_replaces_a_file_only_when_told_to_and_keeps_its_mode_and_its_link(run, tmp_path):
    target = tmp_path / "target"
    target.write_text("mine"), target.chmod(0o600)
    (tmp_path / "run-1.safetensors").symlink_to(target)
    assert "--force" in run("export", FIXTURES / "run-1", status=2).err
    assert target.read_text() == "mine"
    run("export", FIXTURES / "run-1", "--force"), run("export", FIXTURES / "run-1")  # the second has the same bytes
    assert (target.stat().st_mode & 0o777, (tmp_path / "run-1.safetensors").is_symlink()) == (0o600, True)
    assert re.fullmatch(
        r"run run-1 \(id \w+\), main@22", tdleaf.load(tmp_path / "run-1.safetensors")._spec.weights.source
    )


def test_an_older_python_chess_is_named(run, tmp_path):
    (tmp_path / "chess-1.11.2.dist-info").mkdir()
    (tmp_path / "chess-1.11.2.dist-info" / "METADATA").write_text("Name: chess\nVersion: 1.11.2\n")
    done = run("uci", command=TDLEAF, env={"PYTHONPATH": str(tmp_path)}, status=1)
    assert "needs python-chess 2" in done.err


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
        ["rate", "default", "random", "--games=2", "--depth=1"],
        ["selfplay", "default", "g.txt", "--games=1", "--nodes=50"],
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
    done = run("worker", f"127.0.0.1:{free_port()}", "--wait_seconds", 1, status=1, env=WITH_TOKEN)
    assert "Waiting for the chief at 127.0.0.1" in done.err
    assert "Gave up after 1 s" in done.err


def test_a_person_plays_takes_back_and_wins(run, tmp_path):
    done = run("play", "--fen", MATE, "--depth", 3, text="undo\nRh9\nh1h2\nundo\nhint\nscore\nrh8\n")
    for expected in (
        "no move of yours",
        "No: 'Rh9' is not a legal move.\n",
        "Score: you mate in 1",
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


def test_the_bundled_network_exports_for_other_engines(run, tmp_path):
    assert "--hidden 512 --buckets 8" in run("export", "default", "default.nnue").err
    run("import", "default.nnue", "back.safetensors", "--hidden", 512, "--buckets", 8)
    boards = random_boards(50)
    players = tdleaf.load(), tdleaf.load(str(tmp_path / "back.safetensors"))
    before, after = (np.array(player.evaluate_many(boards)) for player in players)
    assert np.std(after - before) < 0.05 * np.std(before)


def test_exports_agree_with_the_engine(run, tmp_path):
    run("export", "default", "net.onnx"), run("export", "default")
    boards, engine, compiled = random_boards(50), Engine(find_player("default", "").weights, new_table(1), PLAY), []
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
    text = run("explain", "default", "--td_lambda", 0.5, "--plies", 5).out
    for line in text.splitlines():
        if re.match(r"  \S", line):
            rows.setdefault(line[2:23].strip(), []).append(line[23:])
    values, errors, returns, after = (
        np.array([float(text.split()[0]) for text in rows[name]])
        for name in ("value", "TD error", "λ-return", "value after update")
    )
    assert errors[:-1] == pytest.approx(np.diff(values), abs=2e-4)
    assert returns[0] == pytest.approx(values[0] + errors @ 0.5 ** np.arange(5), abs=4e-4)
    assert "moves away" not in text and " r  n  b  q  k  b  n  r" in text
    assert np.sum((after - returns) ** 2) < np.sum((values - returns) ** 2)
    totals = re.search(r"Total squared error.*: (\S+) before, (\S+) after", text).groups()
    assert float(totals[0]) > float(totals[1]) == pytest.approx(np.sum((after - returns) ** 2), abs=2e-4)
    board = chess.Board()
    for move in rows["principal variation"][0].split():
        board.push_san(move)
    assert board.fen() == rows["leaf"][0]


def test_a_beginner_plays_chess960_with_scores(run, tmp_path):
    done = run("play", "--level", 0, "--chess960", "--second", "--score", text="resign\n")
    assert re.search(r"Reply: \S+ \([+-]\d+\.\d\d for you\)", done.out)
    (game,) = games_in(tmp_path / "games.pgn")
    assert (game.headers["Variant"], game.headers["White"]) == ("Chess960", "default, level 0")


def test_the_up_arrow_brings_back_the_last_line(tmp_path):
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen([*TDLEAF, "play", "random"], cwd=tmp_path, env=os.environ | {"TERM": "xterm"}, **streams):
        seen = b""
        for prompts, keys in enumerate([b"banana\r", b"\x1b[A\r", b"quit\r"], 1):
            while seen.count(b"Your move") < prompts:
                seen += os.read(ours, 1 << 16)
            os.write(ours, keys)
    assert seen.count(b"No: 'banana'") == 2


def test_status_lists_the_runs_past_a_damaged_one(run, tmp_path):
    assert "no runs" in run("status").out
    for name in ("run-1", "run-2"):
        shutil.copytree(FIXTURES / name, tmp_path / "log" / name)
    (tmp_path / "log" / "run-1" / "run.json").write_text("{")
    done = run("status", "--json")
    assert [each["run"] for each in done.json["runs"]] == ["run-2"]
    assert "Passing over run-1" in done.err
    assert re.search(r"run-2 +chess +stopped", run("status").out)


@pytest.mark.parametrize(
    ("switch", "protection"), [("", "A private network namespace"), ("off", "A key on its socket")]
)
def test_doctor_tells_which_protection_is_in_force(run, switch, protection):
    needs_root()
    done = run("doctor", env={"TDLEAF_ISOLATION": switch})
    assert "ps answers another process" in done.out
    assert protection in done.out
