import contextlib
import zlib

import chess
import msgspec
import numpy as np
import pytest
from support import random_boards, self_play_of

from tdleaf.agents import schedule
from tdleaf.agents.game_kinds import kind_of
from tdleaf.agents.networks import initial_parameters, parameters_of
from tdleaf.agents.transcripts import BadTranscript
from tdleaf.config.settings import Config
from tdleaf.engine.facade import are_legal_positions
from tdleaf.envs.chess import codec
from tdleaf.errors import InputError


def played(positions=600, **settings):
    config = schedule.scheduled(schedule.for_new_run(Config(**settings)), 0)
    networks = [parameters_of(config).weights(initial_parameters(config, at)) for at in range(config.population)]
    games = self_play_of(config.game).play(networks[0], config, positions, *networks[1:])
    return kind_of(config.game).transcripts(config), games


def columns_of(games):
    episodes = vars(games.episodes)
    return {name: episodes[name] for name in episodes.keys() - {"tree"}} | vars(games.tree)


def edited(transcripts, transcript, name, edit):
    table = msgspec.msgpack.decode(zlib.decompress(transcript))
    column = np.frombuffer(table[name], transcripts._types[name]).copy()
    return zlib.compress(msgspec.msgpack.encode(table | {name: np.asarray(edit(column), column.dtype).tobytes()}))


def with_first(value):
    def edit(column):
        column.flat[0] = value
        return column

    return edit


@pytest.mark.parametrize(
    "settings",
    [
        {"varied_starts": 0.8, "positions": 4000},
        {"epsilon": 0.2},
        {"architecture": "nnue", "king_buckets": 4},
        {"architecture": "attack-states", "rule": "tree_strap", "depth": 2},
        {"population": 2, "opponents": "peers"},
        {"game": "connect4", "positions": 100},
        {"game": "tictactoe", "rule": "tree_strap", "depth": 2, "positions": 50},
    ],
    ids=str,
)
def test_a_transcript_gives_back_the_games(settings):
    transcripts, games = played(**settings)
    read = columns_of(transcripts.read(transcripts.write(games)))
    for name, column in columns_of(games).items():
        assert read[name].dtype == column.dtype and np.array_equal(read[name], column), name


def test_chess_takes_under_a_tenth_of_the_bytes_of_its_positions():
    transcripts, games = played(4000)
    assert len(transcripts.write(games)) < 8 * games.positions


@pytest.mark.parametrize(
    ("game", "name", "edit", "fault"),
    [
        ("chess", "lines", with_first(63 << 6 | 27), "an illegal move"),
        ("chess", "lines", with_first(-5), "an illegal move"),
        ("chess", "lines", lambda moves: moves | 7 << 12, "an illegal move"),
        ("chess", "random_moves", with_first(63 << 6 | 27), "an illegal move"),
        ("chess", "lines", lambda moves: moves[:-1], "different lengths"),
        ("chess", "starts", with_first(-1), "an illegal position"),
        ("chess", "line_lengths", with_first(0), "a line with no move"),
        ("chess", "lengths", with_first(201), "with too many"),
        ("chess", "lengths", lambda _: [200] * 90, "too many at once"),
        ("chess", "tree_lengths", with_first(1), "too many inner nodes"),
        ("connect4", "value", with_first(np.nan), "not from -1 to 1"),
        ("connect4", "results", with_first(np.inf), "not from -1 to 1"),
        ("connect4", "leaf", with_first(30_000), "an unknown feature"),
        ("connect4", "root", with_first(-2), "an unknown feature"),
        ("connect4", "leaf_side", with_first(2), "neither 0 nor 1"),
        ("connect4", "is_rivals", np.ones_like, "no move of its own"),
    ],
)
def test_each_fault_is_named(game, name, edit, fault):
    transcripts, games = played(100, game=game)
    with pytest.raises(BadTranscript, match=fault):
        transcripts.read(edited(transcripts, transcripts.write(games), name, edit))


def test_a_bomb_is_refused():
    transcripts, _ = played(1)
    with pytest.raises(BadTranscript, match="too large"):
        transcripts.read(zlib.compress(msgspec.msgpack.encode({"lines": bytes(10**7)})))


@pytest.mark.parametrize("game", ["chess", "tictactoe"])
def test_fuzzed_transcripts_are_refused_or_safe_to_learn_from_and_never_pass_for_the_true_games(game):
    transcripts, games = played(40, game=game, rule="tree_strap", depth=2, max_plies=12)
    table, generator = msgspec.msgpack.decode(zlib.decompress(transcripts.write(games))), np.random.default_rng(0)
    passed, true = 0, columns_of(games)
    for _ in range(2000):
        column = bytearray(table[name := generator.choice(list(table))])
        for at in generator.integers(len(column), size=generator.integers(1, 4)):
            column[at] ^= 1 << generator.integers(8)
        column = column[: generator.integers(len(column))] if generator.random() < 0.1 else column
        with contextlib.suppress(BadTranscript):
            fuzzed = transcripts.read(zlib.compress(msgspec.msgpack.encode(table | {name: column})))
            read = columns_of(fuzzed)
            assert all(np.abs(read[each]).max() <= 1 for each in ("values", "static_values", "finals", "targets"))
            if transcripts.are_the_same(fuzzed, games):
                assert all(np.allclose(read[each], true[each], rtol=0, atol=1e-4) for each in true), name
            passed += 1
    assert 0 < passed < 1500


def test_positions_are_legal_just_when_python_chess_says_so():
    generator, verdicts = np.random.default_rng(0), []
    boards = [board for board in random_boards(60) if board.ep_square is None]
    assert are_legal_positions(codec.pack_all(boards))
    for packed in codec.pack_all(boards * 30):
        packed.view(np.uint8)[generator.integers(24)] ^= 1 << generator.integers(8)
        try:
            board = codec.unpack(packed)
            is_legal = board.castling_rights == board.clean_castling_rights() and codec.pack(board)[0] == packed[0]
        except (InputError, ValueError, IndexError, AssertionError):
            is_legal = False
        assert are_legal_positions(packed[None]) == is_legal, board.fen()
        verdicts.append(is_legal)
    assert 0.1 < np.mean(verdicts) < 0.9


@pytest.mark.parametrize(
    "change",
    [{"en_passant": chess.E6}, {"en_passant": chess.C3}, {"castling": chess.BB_B1}, {"side": 1}],
    ids=str,
)
def test_details_that_the_pieces_rule_out_make_a_position_illegal(change):
    pieces = codec.piece_codes(chess.Board("4k3/8/8/2pP4/8/2n5/1P6/r3K2R w - - 0 1"))
    assert are_legal_positions(codec.pack_pieces(pieces, 0, chess.BB_H1)[None])
    checkless = {square: piece for square, piece in pieces.items() if square != chess.A1 or "side" in change}
    assert not are_legal_positions(codec.pack_pieces(checkless, **{"side": 0} | change)[None])
