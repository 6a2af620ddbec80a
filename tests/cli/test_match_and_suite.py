import signal
import subprocess
import sys

import chess.pgn
import pytest
from support import FIXTURES, eventually, is_alive, program

MATE = "k7/8/1K6/8/8/8/8/7R w - -"


def faulty(kind):
    return f"uci:{sys.executable} {FIXTURES / 'faulty_engine.py'} {kind}"


def games_in(path):
    with open(path) as file:
        return list(iter(lambda: chess.pgn.read_game(file), None))


def test_pairs_swap_colours_and_the_pgn_is_clean(run, tmp_path):
    (tmp_path / "book.pgn").write_text(f'1. e4 c5 *\n[FEN "{MATE} 0 1"]\n*\n1. e5 *\n')
    name = 'odd "name" \\.safetensors'
    run("export", "default", name)
    result = run(
        "match", name, "material", "--games", 4, "--nodes", 500, "--openings", "book.pgn", "--pgn", "out.pgn", "--json"
    ).json
    assert [result[key] for key in ("wins", "draws", "losses", "openings", "skipped")] == [3, 0, 1, 2, 1]
    games = games_in(tmp_path / "out.pgn")
    assert [game.headers["White"] == "material" for game in games] == [False, True, False, True]
    assert [game.end().board().result() for game in games] == [game.headers["Result"] for game in games]
    assert [str(game.next().next().move) for game in games[:2]] == ["c7c5", "c7c5"]
    check = subprocess.run([program("pgn-extract"), "-s", "out.pgn"], cwd=tmp_path, capture_output=True, text=True)
    assert (check.stderr, check.stdout.count("[Event ")) == ("", 4)


def test_a_sweep_is_valid_json_and_the_same_on_any_number_of_cores(run):
    results = [
        run("match", "default", "random", "--games", 6, "--depth", 4, "--json", "--concurrency", cores).json
        for cores in (1, 2)
    ]
    assert results[0] == results[1]
    assert results[0]["wins"] == 6
    assert results[0]["elo_low"] < results[0]["elo"] < results[0]["elo_high"]


@pytest.mark.parametrize(("players", "accepted"), [(("default", "material"), "H1"), (("material", "default"), "H0")])
def test_the_sprt_stops_the_match(run, players, accepted):
    result = run("match", *players, "--nodes", 100, "--sprt", "0,50", "--json").json
    assert result["sprt"]["accepted"] == accepted
    assert result["games"] < 100


def test_repeated_openings_are_no_new_evidence(run, tmp_path):
    (tmp_path / "one.epd").write_text(MATE)
    result = run("match", "material", "material", "--games", 20, "--depth", 2, "--openings", "one.epd", "--json").json
    assert (result["games"], sum(result["pairs"])) == (20, 1)


@pytest.mark.parametrize(
    ("kind", "reason", "pace"),
    [
        ("crash", "crash", "--depth=1"),
        ("illegal", "illegal move", "--nodes=9"),
        ("pass", "illegal move", "--depth=1"),
        ("hang", "hang", "--tc=1+1"),
    ],
)
def test_a_faulty_engine_loses_and_the_summary_says_so(run, tmp_path, kind, reason, pace):
    done = run("match", faulty(kind), "random", "--games", 2, pace, "--pgn", "out.pgn")
    assert "+0 =0 -2" in done.out
    assert f"forfeited 2 of the games: {reason}" in done.out
    assert [game.headers["Result"] for game in games_in(tmp_path / "out.pgn")] == ["0-1", "1-0"]
    assert subprocess.run([program("pgn-extract"), "-s", "out.pgn"], cwd=tmp_path, capture_output=True).stderr == b""


def test_a_flag_falls(run, tmp_path):
    (tmp_path / "start.epd").write_text(chess.STARTING_FEN)
    run("match", faulty("slow"), "random", "--games", 2, "--tc", "0.3", "--openings", "start.epd", "--pgn", "out.pgn")
    assert games_in(tmp_path / "out.pgn")[0].headers["Termination"] in ("time forfeit", "abandoned")


def test_stockfish_takes_options(run):
    stockfish = f"uci:{program('stockfish')}"
    result = run("match", "default", f"{stockfish} option.UCI_Elo=1350", "--games", 2, "--nodes", 20000, "--json").json
    assert (result["wins"], result["forfeits"]) == (2, [])
    assert "Did you mean 'UCI_Elo'" in run("match", "random", f"{stockfish} option.uci_Elp=1", status=2).err
    assert "at least 1350" in run("match", "random", f"{stockfish} option.UCI_Elo=1", status=2).err


def test_ctrl_c_gives_the_result_so_far_and_leaves_no_engine(start):
    match = start("match", faulty("hang"), "random", "--movetime_ms", 100_000, "--concurrency", 2, "--json")
    eventually(lambda: len(match.family()) == 4)
    family = match.family()
    match.popen.send_signal(signal.SIGTERM)
    assert match.finish(1).json["games"] == 0
    eventually(lambda: not any(map(is_alive, family)))


@pytest.mark.parametrize("player", ["material", "uci:stockfish"])
def test_a_suite_is_scored_by_theme(run, tmp_path, player):
    program(player[4:]) if ":" in player else None
    lines = ['bm Rh8#; id "mate.1";', 'am Rh8; id "mate.2";', 'c0 "Rh7=10, Rh8=3"; id "odd 1";', "bm Qh8;"]
    (tmp_path / "suite.epd").write_text("".join(f"{MATE} {line}\n" for line in lines))
    done = run("suite", player, "suite.epd", "--depth", 4, "--json")
    assert [done.json[key] for key in ("positions", "skipped", "points", "max_points")] == [3, 1, 4, 12]
    assert done.json["themes"]["mate"] == {"positions": 2, "points": 1, "max_points": 2}
    assert "suite.epd:4" in done.err
