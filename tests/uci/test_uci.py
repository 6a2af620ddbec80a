import re
import subprocess
import sys
from pathlib import Path

import chess
import chess.engine
import pytest
from support import INPUTS, TDLEAF, outside_data, program, random_game, random_weights

from tdleaf.engine import facade
from tdleaf.engine.cache import cache_folder
from tdleaf.nn.weights_file import encode_weights
from tdleaf.uci.protocol import PositionReader, parse_go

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
    facade.prepare()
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
    moves = [chess.Move.from_uci(move) for move in ("a2a3", "h2h4", "f2f3")]
    lines = engine.analyse(
        chess.Board(), Limit(depth=8), multipv=5, root_moves=moves, options={"Threads": 2, "Hash": 4}
    )
    assert {line["pv"][0] for line in lines} == set(moves)


def test_mate_scores(engine):
    info = engine.analyse(chess.Board("k7/8/2K5/8/8/8/8/7R w - - 0 1"), Limit(mate=2))
    assert info["score"].relative == chess.engine.Mate(2)


def test_evalfile_changes_the_network(engine, tmp_path):
    (path := tmp_path / "with space.safetensors").write_bytes(encode_weights(random_weights()))
    scores = [
        engine.analyse(chess.Board(), Limit(depth=3), options=options, game=object())["score"]
        for options in ({}, {"EvalFile": str(path)}, {})
    ]
    assert scores[0] == scores[2] != scores[1]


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
        "setoption name Skill Level value 21",
        "setoption name SyzygyPath value no\0where",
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
    moves = ["e2e4", "e7e5", "g1f3", "g8f6", "f3g1", "f6g8", "g1f3", "g8f6", "f3g1", "f6g8"]
    reader = PositionReader(pytest.fail)
    for words in (["startpos"], *(["startpos", "moves", *moves[:count]] for count in (0, 1, 4, 4, 7, 10, 2, 10))):
        board = reader.read(words, chess960=False)
        assert board.fen() == PositionReader(pytest.fail).read(words, chess960=False).fen()
        assert board.is_repetition(3) == (len(words) == 12)


def test_after_a_ponder_hit_the_search_goes_on_from_where_it_was(talk):
    said = talk("position startpos moves e2e4\ngo ponder wtime 1 btime 1", "info depth 12") + talk("ponderhit")
    depths = [int(line.split()[2]) for line in said if line.startswith("info depth")]
    assert depths == sorted(depths)
    assert said[-1].split()[1] == said[-2].partition(" pv ")[2].split()[0]


@pytest.mark.parametrize("clock", ["wtime 60 btime 60 winc 1000 binc 1000", "wtime 0 btime 0", "movetime 0"])
def test_a_low_clock_still_gets_a_searched_move(talk, clock):
    said = talk(f"position fen 4k3/8/2p5/3p4/8/8/8/3QK3 w - - 0 1\ngo {clock}")
    assert said[0].startswith("info depth 1 ")
    assert said[-1].split()[1] != "d1d5"


def test_movetime_leaves_the_overhead_that_the_client_has_set():
    assert parse_go(["movetime", "500"], chess.Board(), 100).limit.movetime_ms == 400


@pytest.mark.parametrize("name", ["typo.safetensors", "a\0b", "random"])
def test_no_move_is_played_with_a_network_that_was_not_asked_for(talk, name):
    said = talk(f"setoption name EvalFile value {name}\nposition startpos\ngo depth 2")
    assert (said[0].startswith("info string EvalFile cannot be used"), said[-1]) == (True, "bestmove 0000")
    assert talk("setoption name EvalFile value <empty>\ngo depth 2")[-1] != "bestmove 0000"


def test_a_hash_that_does_not_fit_leaves_the_old_table(run):
    facade.prepare()
    limited = ["sh", "-c", 'ulimit -v 6000000; exec "$0"', ENGINE]
    done = run(command=limited, text="setoption name Hash value 8192\nisready\ngo depth 3\n")
    assert "info string there is no memory for a Hash of 8192; it stays 16" in done.out
    assert "info depth 3" in done.out


@pytest.mark.parametrize(
    "fen",
    [
        "r3k2r/pppppppp/8/8/8/8/PPPPPPPP/R4RK1 b HQkq - 0 1",
        "4k3/8/8/3P4/8/8/8/4K3 w - e6 0 1",
        "rnbqkbnr/pppp1ppp/8/4p3/4P3/8/PPPP1PPP/RNBQKBNR/ w KQkq - 0 0",
    ],
)
def test_what_an_editor_leaves_in_a_fen_is_dropped(talk, fen):
    assert talk(f"position fen {fen}\ngo depth 4")[-1].split()[1] not in ("0000", "d5e6")


def test_a_search_that_fails_still_answers():
    broken = "import tdleaf.search.chess_search as s, tdleaf.cli as c; s.ChessSearcher.analyse = None; c.main_uci()"
    done = subprocess.run([sys.executable, "-c", broken], input="go depth 5\n", capture_output=True, text=True)
    assert "the search failed" in done.stdout
    assert chess.Board().parse_uci(done.stdout.split()[-1])


def test_perft_can_be_stopped(talk):
    assert talk("position startpos\ngo perft 30\nstop", "info string") == ["info string perft was stopped"]


def test_lichess_bots_stock_options():
    with chess.engine.SimpleEngine.popen_uci(ENGINE, timeout=60) as engine:
        engine.configure(
            {"Move Overhead": 100, "Threads": 4, "Hash": 512, "SyzygyPath": "./syzygy/", "UCI_ShowWDL": True}
        )
        info = engine.analyse(chess.Board("4k3/pppp4/8/8/8/8/PPPP4/R3K3 w - - 0 1"), Limit(depth=6))
    assert info["wdl"].white().wins > 900
    assert info["score"].white().score() > 200


def test_chess960_needs_its_option(engine, talk):
    fen = "2rkr3/2p1p3/8/8/8/8/8/RK6 w A - 0 1"
    assert str(engine.play(chess.Board(fen, chess960=True), Limit(depth=3)).move) == "b1a1"
    assert "set UCI_Chess960" in talk(f"position fen {fen}\ngo depth 1")[0]


def test_a_low_skill_level_varies_its_moves(engine):
    moves = {engine.play(chess.Board(), Limit(depth=9), options={"Skill Level": 0}).move for _ in range(12)}
    assert len(moves) > 2


def test_with_tables_bishop_and_knight_mate_at_depth_1(engine):
    board, options = chess.Board("8/8/8/4k3/8/8/8/KBN5 w - - 0 1"), {"SyzygyPath": str(outside_data("syzygy"))}
    while not board.is_game_over(claim_draw=True):
        board.push(engine.play(board, Limit(depth=1), options=options).move)
    assert board.result() == "1-0"
    scores = [
        engine.analyse(chess.Board(f"8/8/8/4k3/8/8/8/KBN5 w - - {halfmoves} 90"), Limit(depth=1), options=options)[
            "score"
        ]
        for halfmoves in (0, 80)
    ]
    assert [score.white().score() for score in scores] == [20_000, 0]  # too late for the fifty-move rule


def test_a_damaged_table_is_named_and_play_goes_on(talk, tmp_path):
    for name in ("KRvK.rtbw", "KRvK.rtbz"):
        (tmp_path / name).write_bytes(b"x" * 80)
    said = talk(f"setoption name SyzygyPath value {tmp_path}\nposition fen k7/8/1K6/8/8/8/8/7R w - - 0 1\ngo depth 2")
    assert ("is damaged" in said[0], said[-1]) == (True, "bestmove h1h8")


def test_bench_as_openbench_reads_it(run):
    assert re.fullmatch(r"\d+ nodes \d+ nps\n", run("bench", command=[ENGINE]).out)


def piped(run, name, tables=False):
    text = (INPUTS / name).read_text()
    text = text.replace("../data/syzygy", str(outside_data("syzygy"))) if tables else text
    return run("uci", text=text, status=2 if "typo" in text else 0).out.splitlines()


def test_with_tables_no_piece_is_thrown_away_and_no_mate_passed_up(run):
    *_, last_info, answer = piped(run, "tb-sacrifice.uci", tables=True)
    assert "score mate" in last_info and answer.split()[1] != "b1f5"


def test_with_tables_each_of_several_lines_has_its_own_result(run):
    assert [line.split()[4] for line in piped(run, "tb-multipv.uci", tables=True) if "depth 5" in line] == list("123")
    options = f"setoption name SyzygyPath value {outside_data('syzygy')}\nsetoption name MultiPV value 3"
    said = run(
        "uci", text=f"{options}\nposition fen 8/8/8/8/8/2k5/1R6/7K w - - 0 1\ngo depth 1 searchmoves h1g1 b2h2\n"
    ).out
    assert re.findall(r"score cp (\d+) .* pv (\w+)", said) == [("20000", "b2h2"), ("0", "h1g1")]


def test_an_engine_without_its_network_fails_the_clients_check_at_the_start(run):
    said = piped(run, "evalfile-start.uci")
    assert "readyok" not in said and "typo.safetensors" in said[-1]


def test_go_mate_finds_a_mate_that_pruning_hides(run):
    *_, last_info, answer = piped(run, "go-mate.uci")
    assert "score mate 2" in last_info and answer.split()[1] == "a1a6"
