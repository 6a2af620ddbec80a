import re
import signal
import sys

import chess.pgn
import pytest
from support import FIXTURES, INPUTS, eventually, games_in, is_alive, pgn_complaints, program

from tdleaf.matches.games import adjudicated_result

MATE = "k7/8/1K6/8/8/8/8/7R w - -"


def faulty(kind):
    return f"uci:{sys.executable} {FIXTURES / 'faulty_engine.py'} {kind}"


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
    assert all(re.fullmatch(r"[+-](\d+\.\d\d|M\d+)/\d+", node.comments[0]) for node in list(games[0].mainline())[2:])
    assert pgn_complaints(tmp_path / "out.pgn") == ""


@pytest.mark.parametrize(
    ("scores", "result"),
    [
        ([-400, 400] * 3, 1),
        ([0, *[400, -400] * 3], -1),
        ([-400, 400] * 2, None),
        ([-399, 400, *[-400, 400] * 2], None),
        ([400, 400] * 3, None),  # each player thinks that it is the one ahead
        ([50] * 52 + [10, -10] * 8, 0),
        ([50] * 53 + [0] * 15, None),
        ([0] * 67, None),
    ],
)
def test_a_game_is_adjudicated_only_when_both_players_agree(scores, result):
    assert adjudicated_result(scores, 400) == result


def test_adjudication_gives_the_game_to_the_side_that_is_ahead(run, tmp_path):
    without_a_queen = chess.Board()
    without_a_queen.remove_piece_at(chess.D8)
    (tmp_path / "book.epd").write_text(f"{without_a_queen.epd()}\n{without_a_queen.mirror().epd()}\n")
    flags = ["--games", 4, "--nodes", 500, "--openings", "book.epd", "--pgn", "out.pgn", "--adjudicate_at", 400]
    run("match", "default", "reference", *flags)
    games = games_in(tmp_path / "out.pgn")
    assert [game.headers["Result"] for game in games] == ["1-0", "1-0", "0-1", "0-1"]
    assert {(game.headers["Termination"], len(list(game.mainline()))) for game in games} == {("adjudication", 6)}
    assert pgn_complaints(tmp_path / "out.pgn") == ""


def comments_in(path, player=""):
    """The scores that the PGN has for the moves of the players whose names hold this text."""
    return [
        (node.comments or [""])[0].partition("/")[0]
        for game in games_in(path)
        for node in game.mainline()
        if player in game.headers["Black" if node.turn() else "White"] and node.ply() > 16
    ]


def test_the_margin_of_adjudication_is_on_the_scale_that_the_pgn_shows(run, tmp_path):
    flags = ["--openings", INPUTS / "endings.epd", "--games", 4, "--nodes", 2000, "--adjudicate_at", 400]
    run("match", "default", "reference", *flags, "--pgn", "a.pgn")
    decided = [each for each in games_in(tmp_path / "a.pgn") if each.headers["Result"] != "1/2-1/2"]
    last_scores = [node.comments[0].partition("/")[0] for game in decided for node in list(game.mainline())[-6:]]
    assert last_scores and all("M" in score or abs(float(score)) >= 4 for score in last_scores)


def talker(mode):
    program("stockfish")
    return f"uci:{sys.executable} {INPUTS / 'talker.py'} {mode}"


def test_a_score_that_nobody_gave_is_neither_written_nor_judged_by(run, tmp_path):
    flags = ["--nodes", "2000,200", "--games", 4, "--adjudicate_at", 400, "--pgn", "a.pgn"]
    run("match", talker("silent"), talker("silent"), *flags)
    assert not any(re.search(r"\d\.\d\d", comment) for comment in comments_in(tmp_path / "a.pgn"))
    assert "adjudication" not in {game.headers.get("Termination") for game in games_in(tmp_path / "a.pgn")}


@pytest.mark.parametrize(("mode", "false_score"), [("bound", "+M19"), ("second", "-9.00")])
def test_the_last_exact_score_of_the_best_line_is_kept(run, tmp_path, mode, false_score):
    run("match", "default", talker(mode), "--games", 2, "--nodes", 500, "--pgn", "a.pgn")
    scores = comments_in(tmp_path / "a.pgn", "Stockfish") or comments_in(tmp_path / "a.pgn", "talker")
    assert len(set(scores)) > 10 and scores.count(false_score) < 3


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


def test_an_sprts_progress_shows_its_likelihood_ratio(start):
    start("match", "default", "reference", "--nodes", 1000, "--sprt", "-1,0", "--concurrency", 1).says("LLR")


def test_repeated_openings_are_no_new_evidence(run, tmp_path):
    (tmp_path / "one.epd").write_text(MATE)
    result = run("match", "material", "material", "--games", 20, "--depth", 2, "--openings", "one.epd", "--json").json
    assert (result["games"], sum(result["pairs"])) == (20, 1)


@pytest.mark.parametrize(
    ("kind", "reason", "pace"),
    [
        ("crash", "crash", "--tc=9+1"),
        ("illegal", "illegal move", "--movetime_ms=9"),
        ("pass", "illegal move", "--tc=9+1"),
        ("hang", "hang", "--tc=1+1"),
    ],
)
def test_a_faulty_engine_loses_and_the_summary_says_so(run, tmp_path, kind, reason, pace):
    done = run("match", faulty(kind), "random", "--games", 2, pace, "--pgn", "out.pgn")
    assert "+0 =0 -2" in done.out
    assert "no Elo" in done.out
    assert kind != "illegal" or "a1h8" in done.out
    assert f"forfeited 2 of the games: {reason}" in done.out
    assert [game.headers["Result"] for game in games_in(tmp_path / "out.pgn")] == ["0-1", "1-0"]
    assert pgn_complaints(tmp_path / "out.pgn") == ""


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


@pytest.mark.parametrize("limit", ["--nodes=4000,30", "--depth=6,1", "--movetime_ms=20,1", "--tc=2+0.02,0.2+0.001"])
def test_odds_are_the_first_players_limit_and_then_the_seconds(run, tmp_path, limit):
    run("match", "default", "reference", limit, "--games", 2, "--pgn", "out.pgn", "--concurrency", 1)
    nodes = [list(game.mainline())[6:26] for game in games_in(tmp_path / "out.pgn")]
    sums = [[sum(int(node.comments[0].split("/")[1]) for node in own[side::2]) for side in (0, 1)] for own in nodes]
    assert sums[0][0] + sums[1][1] > sums[0][1] + sums[1][0]


@pytest.mark.parametrize(
    ("player", "book", "games"), [("default", "duplicates.epd", 200), ("uci:stockfish", "one-opening.epd", 40)]
)
def test_copies_of_two_games_decide_no_sprt(run, player, book, games):
    program("stockfish")
    done = run("match", player, "material", "--nodes=200", "--sprt=0,50", "--games", games, "--openings", INPUTS / book)
    assert "2 different games" in done.out
    assert "SPRT: undecided, LLR" in done.out


def test_an_engine_that_ignores_its_limit_stops_the_match_at_once(run, tmp_path):
    (tmp_path / "engine.sh").write_text(f"sed -u 's/^go nodes .*/go depth 7/' | {program('stockfish')}")
    for engine in ("uci:sh engine.sh", f"uci:{program('toga2')}"):
        *_, last_line = run("match", "default", engine, "--nodes", 100, status=2).err.splitlines()
        assert "Use a clock" in last_line  # asyncio has nothing to add
    assert "Use a clock" in run("match", "default", "uci:sh engine.sh", "--nodes", 10**6, status=2).err


def test_a_low_level_that_stops_early_is_no_ignored_limit(run):
    weak = f"uci:{sys.executable} -m tdleaf uci 'option.Skill Level=0'"
    assert run("match", "default", weak, "--games", 2, "--concurrency", 1, "--json").json["wins"] == 2


def test_an_engine_plays_on_one_thread_without_its_book_and_that_is_said(run):
    done = run("match", "default", f"uci:{program('glaurung')}", "--depth", 2, "--games", 2)
    assert "Threads=1" in done.err
    assert "OwnBook=False" in done.err


def test_books_of_whole_games_and_sorted_books(run, tmp_path):
    def played(book, *flags):
        (tmp_path / "out.pgn").unlink(missing_ok=True)
        done = run("match", "default", "material", "--nodes=200", "--openings", INPUTS / book, "--pgn=out.pgn", *flags)
        return done, {str(game.next().move) for game in games_in(tmp_path / "out.pgn")}

    whole, cut = (played("whole-games.pgn", "--games=4", *flags)[0] for flags in ([], ["--opening_plies=2"]))
    assert "--opening_plies" in whole.err
    assert (cut.err, "+4 =0 -0" in cut.out) == ("", True)
    (top, few), (_, many) = (played("sorted-book.pgn", "--games=16", *flags) for flags in ([], ["--shuffle_openings"]))
    assert "--shuffle_openings" in top.err
    assert len(few) < len(many)


@pytest.mark.parametrize("flags", [["--chess960"], ["--openings", INPUTS / "960-xfen.epd"]], ids=["flag", "book"])
def test_chess960_against_stockfish(run, tmp_path, flags):
    opponent = f"uci:{program('stockfish')}"
    result = run("match", "default", opponent, "--nodes=1000", "--games=4", "--pgn=out.pgn", "--json", *flags).json
    games = games_in(tmp_path / "out.pgn")
    assert (result["forfeits"], {game.headers["Variant"] for game in games}) == ([], {"Chess960"})
    assert all(game.board().castling_rights and not game.errors for game in games)
    assert any("O-O" in str(game) for game in games)


def test_rate_lists_players_on_one_anchored_scale(run, tmp_path):
    words = ["rate", "random", "default", "material", "--games=10", "--nodes=200", "--anchor=material=1000"]
    ratings = run(*words, "--json", "--pgn=all.pgn").json["ratings"]
    assert [(each["name"], each["games"]) for each in ratings] == [("default", 20), ("material", 20), ("random", 20)]
    assert ratings[0]["elo"] > ratings[1]["elo_low"] == 1000 == ratings[1]["elo_high"] > ratings[2]["elo"]
    assert len(games_in(tmp_path / "all.pgn")) == 30
    assert re.search(r"2\. material +\+1000 \(anchor\) +20 +[\d.]+/10 +- +[\d.]+/10", run(*words).out)


def test_a_player_who_only_forfeits_is_not_rated(run):
    done = run("rate", "material", "random", faulty("crash"), "--games=2", "--movetime_ms=1", "--json")
    assert [each["elo"] is None for each in done.json["ratings"]] == [False, False, True]
    assert "forfeited" in done.err
