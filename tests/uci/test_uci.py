import subprocess
import sys
from pathlib import Path

import chess
import chess.engine
import pytest
from support import TDLEAF, program, random_game, random_weights

from tdleaf.engine.cache import cache_folder
from tdleaf.uci.protocol import parse_position

ENGINE = str(Path(sys.executable).with_name("tdleaf-uci"))
Limit = chess.engine.Limit


@pytest.fixture(scope="module")
def engine():
    with chess.engine.SimpleEngine.popen_uci(ENGINE, timeout=60) as engine:
        engine.analyse(chess.Board(), Limit(depth=1))
        yield engine


@pytest.fixture(scope="module")
def talk():
    """Sends lines, and returns the answer up to a line that starts with `until`."""
    with subprocess.Popen([*TDLEAF, "uci"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def talk(lines, until="bestmove"):
            process.stdin.write(lines.encode("latin-1") + b"\n")
            process.stdin.flush()
            answer = []
            while not answer or not answer[-1].startswith(until):
                answer.append(process.stdout.readline().decode())
                assert answer[-1], "the engine has died"
            return [line.strip() for line in answer]

        talk("go depth 1")
        yield talk
    assert process.returncode == 0


@pytest.mark.parametrize(
    "limit",
    [
        Limit(time=0.001),
        Limit(nodes=1),
        Limit(depth=5),
        Limit(white_clock=0.001, black_clock=0.001),
        Limit(white_clock=1, black_clock=1, white_inc=0.1, black_inc=0.1, remaining_moves=1),
    ],
)
def test_every_limit_gives_a_legal_move_and_line(engine, limit):
    answer = engine.play(board := chess.Board(), limit, info=chess.engine.INFO_ALL)
    assert answer.move == answer.info["pv"][0]
    assert board.variation_san(answer.info["pv"])
    assert answer.info["depth"] == (limit.depth or answer.info["depth"])


def test_options_several_lines_and_searchmoves(engine):
    assert set(engine.options) == {"Hash", "Threads", "MultiPV", "Ponder", "Move Overhead", "EvalFile"}
    moves = [chess.Move.from_uci(move) for move in ("a2a3", "h2h4", "f2f3")]
    lines = engine.analyse(
        chess.Board(), Limit(depth=8), multipv=5, root_moves=moves, options={"Threads": 2, "Hash": 4}
    )
    assert {line["pv"][0] for line in lines} == set(moves)


def test_mate_scores(engine):
    info = engine.analyse(chess.Board("k7/8/2K5/8/8/8/8/7R w - - 0 1"), Limit(mate=2))
    assert info["score"].relative == chess.engine.Mate(2)


def test_evalfile_changes_the_network(engine, tmp_path):
    (path := tmp_path / "with space.safetensors").write_bytes(random_weights().to_bytes())
    scores = [
        engine.analyse(chess.Board(), Limit(depth=3), options=options, game=object())["score"]
        for options in ({}, {"EvalFile": str(path)}, {})
    ]
    assert scores[0] == scores[2] != scores[1]


def test_a_game_with_pondering(engine):
    board = chess.Board()
    for _ in range(8):
        answer = engine.play(board, Limit(white_clock=1, black_clock=1), ponder=True)
        board.push(answer.move)
        board.push(answer.ponder or next(iter(board.legal_moves)))
    assert board.ply() == 16


@pytest.mark.parametrize(
    ("go", "release"),
    [("infinite", "stop"), ("ponder depth 2", "ponderhit"), ("ponder movetime 9", "stop"), ("", "stop")],
)
def test_no_move_comes_before_it_is_asked_for(talk, go, release):
    said = talk(f"position fen k7/8/1K6/8/8/8/8/7R w - - 0 1\ngo {go}", "info depth 2") + talk("isready", "readyok")
    assert not any(line.startswith("bestmove") for line in said)
    assert talk(release)[-1] == "bestmove h1h8"


@pytest.mark.parametrize(
    "fen", ["R6k/8/7K/8/8/8/8/8 b - - 0 1", "7k/5Q2/7K/8/8/8/8/8 b - - 0 1", "8/8/8/8/8/8/8/8 w - - 0 1"]
)
def test_where_there_is_no_move(talk, fen):
    assert talk(f"position fen {fen}\ngo depth 3")[-1] == "bestmove 0000"


@pytest.mark.parametrize(
    "line",
    [
        "banana",
        "\xff\xfe\x1b[2J",
        "position",
        "position fen nonsense",
        "position startpos moves e2e5",
        "setoption",
        "setoption name Hash value -1",
        "setoption name Threads value \xb2",
        "setoption name EvalFile value nowhere.safetensors",
        "go depth x",
        "go depth 1 searchmoves z9",
    ],
)
def test_a_malformed_line_gets_an_info_string_and_the_engine_lives(talk, line):
    assert talk(f"position startpos\n{line}", "bestmove" if line.startswith("go") else "info")[0].startswith(
        "info string"
    )
    assert talk("position startpos\ngo nodes 99 searchmoves a2a3")[-1].startswith("bestmove a2a3")


def test_any_length_of_game_and_any_number_of_queens(talk):
    shuffles = " g1f3 g8f6 f3g1 f6g8" * 1500
    assert chess.Board().parse_uci(talk(f"position startpos moves{shuffles}\ngo depth 6")[-1].split()[1])
    board = list(random_game(0, 2, "k7/pp6/qqqqqqqq/8/8/QQQQQQQQ/6PP/7K w - - 0 1"))[-1]
    assert board.parse_uci(talk(f"position fen {board.fen()}\ngo movetime 100")[-1].split()[1])


def test_perft_as_stockfish_writes_it(talk):
    commands = "position startpos moves e2e4 a7a6 e4e5 d7d5\ngo perft 3"
    theirs = subprocess.run([program("stockfish")], input=f"{commands}\nquit\n", capture_output=True, text=True).stdout
    assert set(talk(commands, "Nodes searched")) == set(theirs.splitlines()[1:])
    talk("isready", "readyok")


def test_under_polyglot_and_xboard(run, tmp_path):
    adapter = f"{program('polyglot')} -noini -ec {ENGINE}"
    xboard = [program("xvfb-run"), "-a", program("xboard"), "-fcp", adapter, "-scp", adapter, "-mg", 1, "-depth", 4]
    flags = [
        "-sgf",
        "game.pgn",
        "-xexit",
        "-xponder",
        "-xanimate",
        "-saveSettingsOnExit",
        "false",
        "-soundMove",
        "",
        "-noGUI",
    ]
    run(*flags, command=xboard, env={"HOME": str(tmp_path), "TDLEAF_CACHE": str(cache_folder().parent)})
    text = (tmp_path / "game.pgn").read_text()
    assert '[White "tdleaf' in text
    assert " 20. " in text.replace("\n", " ")
    assert not any(word in text.lower() for word in ("forfeit", "illegal", "exited", "on time"))


def test_a_game_that_goes_on_keeps_its_repetitions():
    moves, last = ["e2e4", "e7e5", "g1f3", "g8f6", "f3g1", "f6g8", "g1f3", "g8f6", "f3g1", "f6g8"], None
    for words in (["startpos"], *(["startpos", "moves", *moves[:count]] for count in (0, 1, 4, 4, 7, 10, 2, 10))):
        last = words, parse_position(words, last)
        assert last[1].fen() == parse_position(words).fen()
        assert last[1].is_repetition(3) == (len(words) == 12)
