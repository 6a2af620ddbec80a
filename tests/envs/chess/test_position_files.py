import bz2
import contextlib
import csv
import gzip
import io
import lzma
import zipfile

import chess
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import INPUTS, games_in, random_game

from tdleaf.config.settings_file import read_settings
from tdleaf.envs.chess import position_files
from tdleaf.envs.chess.codec import check_board, unpack
from tdleaf.envs.chess.pgn import split_games
from tdleaf.envs.chess.position_files import PositionFile, read_start_positions
from tdleaf.errors import InputError
from tdleaf.matches.openings import read_book
from tdleaf.matches.pgn_writer import pgn_text
from tdleaf.matches.players import baseline
from tdleaf.matches.suites import Suite, score_suite
from tdleaf.search.searcher import Limit
from tdleaf.system.files import appending

START = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq -"
EPD = f'{START} bm e4 Nf3; id "Réti; one.001";\n{START} am f3; id "Réti; one.002";\n'
PGN = '[Event "Réti"]\n[Result "*"]\n\n1. e4 e5 2. Nf3 Nc6 3. Bc4 Bc5 4. O-O *\n\n[Event "b"]\n\n1. d4 *\n'
ITALIAN = "r1bqk1nr/pppp1ppp/2n5/2b1p3/2B1P3/5N2/PPPP1PPP/RNBQ1RK1 b kq -"


def zipped(data):
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("folder/data.txt", data)
        file.writestr("__MACOSX/folder/._data.txt", b"\0\5\x16\7")
    return archive.getvalue()


ENCODINGS = {
    **{name: lambda text, name=name: text.encode(name) for name in ("utf-8-sig", "latin-1", "utf-16")},
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "spacious": lambda text: ("\n# a comment\n" + text.replace("\n", "  \n\n")).encode(),
    "no last line end": lambda text: text.rstrip().encode(),
}
PACKINGS = {
    "bz2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "gz": lambda text: gzip.compress(text.encode("utf-16")),
    "zip": lambda text: zipped(text.encode()),
}


@pytest.fixture
def saved(tmp_path):
    def saved(data):
        (tmp_path / "file").write_bytes(data.encode() if isinstance(data, str) else data)
        return str(tmp_path / "file")

    return saved


def ends(path):
    file = PositionFile(path)
    return file.read(lambda entry: entry.board.epd(), "position"), file.skipped


@pytest.mark.parametrize("form", ENCODINGS | PACKINGS)
def test_however_it_was_saved(saved, form):
    save = (ENCODINGS | PACKINGS)[form]
    assert Suite.read(saved(save(EPD))) == Suite.read(saved(EPD))
    assert Suite.read(saved(save(EPD))).problems[0].theme == "Réti; one"
    assert ends(saved(save(PGN))) == ([ITALIAN, "rnbqkbnr/pppppppp/8/8/3P4/8/PPP1PPPP/RNBQKBNR b KQkq -"], 0)


@pytest.mark.parametrize("form", ENCODINGS)
def test_settings_however_they_were_saved(saved, form):
    assert read_settings(saved(ENCODINGS[form]('runs_dir = "Réti"\npositions = 1e6\n'))) == {
        "runs_dir": "Réti",
        "positions": 10**6,
    }


@pytest.mark.parametrize(
    ("operations", "points"),
    [
        ("0 1 bm e2e4;", {"e2e4": 1}),
        ("bm Nf3!, e4", {"g1f3": 1, "e2e4": 1}),
        ('bm e4; c0 "e4=10, d4=7";', {"e2e4": 10, "d2d4": 7}),
        ('c0 "Nf3=10"; c8 "10 3"; c9 "e2e4 d2d4";', {"e2e4": 10, "d2d4": 3}),
        ('bm e4; c0 "Elo=2400";', {"e2e4": 1}),
        ('c0 "best; by test"; bm e4;', {"e2e4": 1}),
        ("bm e4 d4; am d4;", {"e2e4": 1}),
    ],
)
def test_what_earns_points(saved, operations, points):
    assert Suite.read(saved(f"{START} {operations}")).problems[0].points == points


def test_am_allows_every_other_move_and_promotions_have_weights(saved):
    avoid, promote = Suite.read(saved(f'{START} am f3;\n8/P7/8/8/8/8/8/K6k w - - c0 "a8=Q+=10, a8=R=4";')).problems
    assert (len(avoid.points), "f2f3" in avoid.points) == (19, False)
    assert promote.points == {"a7a8q": 10, "a7a8r": 4}


@pytest.mark.parametrize(
    "text",
    [
        '[Event "a"]\n\n[White "b \\"c\\" [d]"]\n\n\n[Black "?"]\n1.e4 e5 2.Nf3 Nc6 3.Bc4 Bc5 4.0-0 1-0',
        '1. e4 {[%clk 0:03:00]} 1... e5 { two\n[lines "x"]\n 1-0\n} 2. Nf3 $1 Nc6!? ; aside {\n3. Bc4 Bc5 +/= 4. O-O *',
        "1. e4 (1. d4 d5 (1... f5 {x)} 2. g3) 2. c4) 1... e5 2. Nf3 Nc6 3. Bc4 Bc5 4. O-O 1/2-1/2\n{after}\n",
        "1. e4 {x} ... e5 2. Nf3 (2. Qh5 Ke7 3. Qxe5# 1-0) Nc6 3. Bc4 Bc5 4. 0-0",
        "1. e2e4 e7e5 2. Ng1-f3 b8c6 3. f1c4 f8c5 4. e1g1",
        '[Variant "From Position"]\n'
        '[FEN "r1bqk1nr/pppp1ppp/2n5/2b1p3/2B1P3/5N2/PPPP1PPP/RNBQK2R b KQkq - 0 3"]\n\n3... -- 4. O-O *',
        f'%escaped\n[FEN "{ITALIAN} 5 4"]\n[SetUp "1"]\n',
        f"{ITALIAN} 5 4",
        ITALIAN,
    ],
)
def test_forms_of_one_game(saved, text):
    assert ends(saved(text)) == ([ITALIAN], 0)


def test_files_joined_without_a_line_end(saved):
    assert len(ends(saved(PGN.rstrip() + "\ufeff" + PGN))[0]) == 4


@pytest.mark.parametrize(
    ("good", "bad", "line", "reason"),
    [
        (START, "8/8/8/8/8/8/8/8 w - -", 2, "missing king"),
        (START, "k6R/8/8/8/8/8/8/K7 w - -", 2, "opposite check"),
        (START, "kP6/8/8/8/8/8/8/K7 w - -", 2, "pawns on backrank"),
        (START, "hello", 2, "not a FEN"),
        ("1. e4 *", '[Event "a"]\n\n1. e4 e5\n2. Ke3 *', 5, "'Ke3' is not a legal move"),
        ("1. e4 *", '[Event "a"]\n\n1. e4 banana *', 4, "'banana' is not a legal move"),
        ("1. e4 *", '[Variant "Atomic"]\n\n1. e4 *', 2, "Atomic"),
        ("1. e4 *", '[Event "a"]\n1. e4 { open', 3, "not closed"),
        ("1. e4 *", '[Event "a"]\n1. e4 (1. d4 *', 2, "brackets"),
    ],
)
def test_what_is_bad_is_reported_skipped_and_counted(saved, caplog, good, bad, line, reason):
    positions, skipped = ends(path := saved(f"{good}\n{bad}\n"))
    assert (len(positions), skipped) == (1, 1)
    assert f"{path}:{line}: skipped" in caplog.text
    assert reason in caplog.text


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"", "no usable"),
        (b"# nothing\n", "no usable"),
        (gzip.compress(EPD.encode() * 99)[:60], "Cannot unpack"),
        (b"PK\x03\x04 cut short", "Cannot unpack"),
        (b"\x28\xb5\x2f\xfd", "Cannot unpack"),
        (b"x" * (2 << 20), "past the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_with_nothing_usable_is_an_error(saved, data, complaint):
    with pytest.raises(InputError, match=complaint):
        read_start_positions(saved(data))


def test_starts_come_from_anywhere_in_a_sample_of_games(saved, monkeypatch):
    monkeypatch.setattr(position_files, "MAX_GAMES", 5)
    games = "".join(pgn_text(list(random_game(seed))[-1], None, {}) for seed in range(30))
    pieces = [len(unpack(start).piece_map()) for start in read_start_positions(saved(games))]
    assert 50 < len(pieces) <= 100
    assert min(pieces) < 16 < 28 < max(pieces)


@given(
    st.sampled_from([EPD, PGN]),
    st.lists(st.tuples(st.integers(0, 150), st.text('KkPp18/ -w"{}();[]\n²', max_size=3)), max_size=4),
)
def test_damage_gives_legal_positions_or_a_clear_error(tmp_path_factory, text, edits):
    for place, letters in edits:
        text = text[:place] + letters + text[place + 1 :]
    (path := tmp_path_factory.getbasetemp() / "damaged").write_text(text)
    with contextlib.suppress(InputError):
        Suite.read(str(path))
    try:
        starts = read_start_positions(str(path))
    except InputError as error:
        assert str(path) in str(error)
    else:
        assert all(check_board(unpack(start)) is None for start in starts)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("games-on-one-line.pgn", 3),
        ("lines-no-result.pgn", 3),
        ("symbols.pgn", 5),
        ("lichess-style.pgn.zst", 2),
        ("960-xfen.epd", 2),
    ],
)
def test_files_as_people_have_them(name, count):
    positions, skipped = ends(str(INPUTS / name))
    assert (len(positions), skipped) == (count, 0)


@pytest.mark.parametrize(
    ("name", "points"),
    [("loose-suite.epd", 5), ("mate-suite.epd", 2), ("puzzles.csv", 1), ("note.epd", 2)],
)
def test_suites_as_people_have_them(name, points):
    score = score_suite(baseline("material", "chess"), Suite.read(str(INPUTS / name)), Limit(depth=5))
    assert (score.positions, score.points, score.skipped) == (points, points, 0)


def test_puzzles_with_spaces_and_another_header(saved):
    text = (INPUTS / "puzzles.csv").read_text()
    assert Suite.read(saved(text.replace(",", ", ").replace("PuzzleId", "PUZZLE ID"))) == Suite.read(saved(text))


@pytest.mark.parametrize("columns", [["FEN", "Moves"], ["Moves", "FEN", "Rating"], ["PuzzleId", "FEN", "Moves"]])
def test_puzzles_that_keep_only_some_of_their_columns(saved, columns):
    with open(INPUTS / "puzzles.csv", encoding="utf-8-sig") as file:
        rows = [columns, *([row[name] for name in columns] for row in csv.DictReader(file))]
    kept, whole = (
        Suite.read(path).problems for path in (saved("\n".join(map(",".join, rows))), str(INPUTS / "puzzles.csv"))
    )
    assert [problem.fen for problem in kept] == [problem.fen for problem in whole]


@pytest.mark.parametrize(
    ("variant", "is_read"),
    [
        *(
            (name, True)
            for name in ("Chess 960", "Fischerandom", "fischer-random", "FRC", "Freestyle Chess", "wild/fr")
        ),
        *((name, False) for name in ("Atomic", "Atomic960", "Three-check")),
    ],
)
def test_spellings_of_chess960(saved, variant, is_read):
    game = f'[Variant "{variant}"]\n[FEN "1rk3r1/8/8/8/8/8/8/1RK3R1 w KQkq - 0 1"]\n\n1. Rh1 *\n\n'
    assert ends(saved(game + PGN))[1] == (not is_read)


def test_captures_may_be_written_with_a_colon(saved):
    usual = ends(saved("1. e4 d5 2. exd5 Qxd5 3. Nc3 Qxg2 4. Bxg2 *"))
    assert ends(saved("1. e4 d5 2. e:d5 Q:d5 3. Nc3 Qg2: 4. Bf1:g2 *")) == usual


def test_a_stale_en_passant_square_is_dropped():
    assert [problem.points for problem in Suite.read(str(INPUTS / "stale-ep.epd")).problems] == [
        {"d5d6": 1},
        {"e1d2": 1},
    ]


def test_what_is_not_read_is_refused_by_its_name(saved):
    with pytest.raises(InputError, match="Polyglot"):
        ends(str(INPUTS / "book.bin"))
    with pytest.raises(InputError, match=r"is PGN.*Give an EPD file"):
        Suite.read(saved(PGN))


def test_german_piece_letters():
    assert ends(str(INPUTS / "german.pgn"))[0] == ["r1bqkbnr/1ppp1ppp/p1n5/1B2p3/4P3/5N2/PPPP1PPP/RNBQK2R w KQkq -"]


def test_only_the_entries_that_are_needed_are_parsed(saved):
    parsed = []
    PositionFile(saved(f"{START}\n" * 5000)).read(parsed.append, "opening", most=3)
    assert len(parsed) == 3


@pytest.mark.parametrize("ending", ["", "\n", "\r\n", "\n\n"])
def test_a_game_that_is_added_stays_apart(saved, ending):
    with appending(path := saved(PGN.rstrip() + ending)) as add:
        add(pgn_text(list(random_game(0, 4))[-1], None, {}))
    assert len(games_in(path)) == 3


def test_a_name_stays_text_in_pgn():
    text = pgn_text(chess.Board(), None, {"White": 'a"]\n[Result "1-0\\'})
    assert '[White "a\\"] [Result \\"1-0\\\\"]\n' in text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_an_accent_is_read_wherever_it_first_falls(saved, encoding):
    text = "# plain\n" * 100_000 + f'{START} bm e4; id "Réti – Müller";'
    assert Suite.read(saved(text.encode(encoding))).problems[0].theme == "Réti - Müller"


AFTER_E4 = ["e2e4", "e7e5"], ["e2e4", "c7c5"]


@pytest.mark.parametrize(
    ("name", "moves"),
    [
        ("fen-and-moves.epd", [AFTER_E4[1], ["d2d4", "g8f6"]]),
        ("openings.tsv", list(AFTER_E4)),
        ("variant-name.pgn", [AFTER_E4[0]]),
        ("fen-tag-semicolon.pgn", [[]]),
        ("unquoted-tags.pgn", [["h7h6", "h2h3"]]),
    ],
)
def test_openings_as_people_have_them(name, moves):
    book = read_book(str(INPUTS / name), pairs=2)
    assert ([list(opening.moves) for opening in book.openings], book.skipped) == (moves, 0)
    assert {opening.chess960 for opening in book.openings} == {name in ("variant-name.pgn", "fen-tag-semicolon.pgn")}


@pytest.mark.parametrize(
    ("rest", "reason"),
    [
        ("0 2 +1+0", "Three-check"),
        ("3+3 0 1", "Three-check"),
        ("0 1 1. e4", "no EPD operation"),
        ("moves e2e5", "not a legal"),
    ],
)
def test_no_part_of_a_line_is_dropped_in_silence(saved, caplog, rest, reason):
    assert ends(saved(f"{START} 0 1 [0.5] 35\n{START} {rest}\n")) == ([START], 1)
    assert reason in caplog.text


@pytest.mark.parametrize("separator", ",;\t")
def test_a_tables_columns_are_found_by_name(saved, separator):
    rows = [line.split(",") for line in (INPUTS / "puzzles-indexed.csv").read_text().splitlines()]
    shuffled = "My puzzles\n" + "".join(separator.join(reversed(row)) + "\n" for row in rows)
    for path in (str(INPUTS / "puzzles-indexed.csv"), saved(shuffled)):
        assert [problem.points for problem in Suite.read(path).problems] == [{"a1a8": 1}]


def test_promotions_in_old_notation():
    """This game ends in mate, so only its first ply makes an opening."""
    assert read_book(str(INPUTS / "old-notation.pgn"), pairs=1, max_plies=1).openings[0].moves == ("b7b8q",)
    (game,) = split_games(enumerate((INPUTS / "old-notation.pgn").read_text().splitlines(), 1))
    assert [move.uci() for move in game.board().move_stack] == ["b7b8q", "h2h1q"]
