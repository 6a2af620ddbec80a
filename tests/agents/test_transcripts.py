import contextlib
import zlib

import chess
import msgspec
import numpy as np
import pytest
from support import random_boards, random_weights, self_play_of

from tdleaf.agents import schedule
from tdleaf.agents.episode import as_columns
from tdleaf.agents.game_kinds import kind_of
from tdleaf.agents.networks import initial_parameters, parameters_of
from tdleaf.agents.transcripts import BadTranscript
from tdleaf.config.settings import Config
from tdleaf.engine.facade import are_legal_positions
from tdleaf.engine.search_params import TRAINING
from tdleaf.envs.chess import codec
from tdleaf.errors import InputError


def played(positions=600, **settings):
    config = schedule.scheduled(schedule.for_new_run(Config(**settings)), 0)
    networks = [parameters_of(config).weights(initial_parameters(config, at)) for at in range(config.population)]
    episodes = self_play_of(config.game, *networks).play(networks[0], config, positions)
    return kind_of(config.game).transcripts(config), episodes, networks[0]


def edited(transcripts, transcript, name, edit):
    table = msgspec.msgpack.decode(zlib.decompress(transcript))
    column = np.frombuffer(table[name], transcripts._types()[name]).copy()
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
        {"architecture": "nnue", "king_buckets": 4},
        {"architecture": "attack-states", "rule": "tree_strap", "depth": 2},
        {"population": 2, "opponents": "peers"},
        {"game": "connect4", "positions": 100},
        {"game": "tictactoe", "rule": "tree_strap", "depth": 2, "positions": 50},
    ],
    ids=str,
)
def test_a_transcript_gives_back_the_episodes(settings):
    transcripts, episodes, weights = played(**settings)
    read = as_columns(transcripts.read(transcripts.write(episodes), weights))
    for name, column in as_columns(episodes).items():
        assert read[name].dtype == column.dtype and np.array_equal(read[name], column), name


def test_a_wrong_entry_in_the_table_cannot_make_an_honest_worker_fail():
    """Keys collide about once in a million leaves. Here, the whole table has another network's scores."""
    config, weights = schedule.scheduled(schedule.for_new_run(Config(nodes=300, max_plies=3)), 0), random_weights()
    self_play, episodes = self_play_of("chess", weights), []
    for board in random_boards(30):
        for network in (random_weights(seed=1), weights):
            self_play._engines[0].set_network(network, TRAINING)
            episode = self_play.play_from(board, config)[0]
        episodes.append(episode)
    transcripts = kind_of("chess").transcripts(config)
    assert len(transcripts.read(transcripts.write(episodes), weights)) == 30


def test_chess_takes_under_a_tenth_of_the_bytes_of_its_positions():
    transcripts, episodes, _ = played(4000)
    assert len(transcripts.write(episodes)) < 8 * sum(map(len, episodes))


@pytest.mark.parametrize(
    ("game", "name", "edit", "fault"),
    [
        ("chess", "scores", lambda scores: scores + 9, "not the network's value"),
        ("chess", "moves", with_first(63 << 6 | 27), "an illegal move"),
        ("chess", "moves", with_first(-5), "an illegal move"),
        ("chess", "moves", lambda moves: moves | 7 << 12, "an illegal move"),
        ("chess", "moves", lambda moves: moves[:-1], "different lengths"),
        ("chess", "starts", with_first(-1), "an illegal position"),
        ("chess", "line_lengths", with_first(0), "a line with no move"),
        ("chess", "lengths", with_first(201), "with too many"),
        ("chess", "lengths", lambda _: [200] * 30, "too many at once"),
        ("chess", "tree_lengths", with_first(1), "too many inner nodes"),
        ("connect4", "values", with_first(np.nan), "not from -1 to 1"),
        ("connect4", "finals", with_first(np.inf), "not from -1 to 1"),
        ("connect4", "values", lambda values: np.full_like(values, 0.9), "not the network's value"),
        ("connect4", "leaves", with_first(30_000), "an unknown feature"),
        ("connect4", "roots", with_first(-2), "an unknown feature"),
        ("connect4", "leaf_players", with_first(2), "neither 0 nor 1"),
    ],
)
def test_each_fault_is_named(game, name, edit, fault):
    transcripts, episodes, weights = played(100, game=game)
    with pytest.raises(BadTranscript, match=fault):
        transcripts.read(edited(transcripts, transcripts.write(episodes), name, edit), weights)


def test_games_of_another_network_and_a_bomb_are_refused():
    transcripts, episodes, weights = played(100)
    with pytest.raises(BadTranscript, match="not the network's value"):
        transcripts.read(transcripts.write(episodes), random_weights())
    with pytest.raises(BadTranscript, match="too large"):
        transcripts.read(zlib.compress(msgspec.msgpack.encode({"moves": bytes(10**7)})), weights)


def test_a_score_without_a_leaf_is_not_believed():
    transcripts, episodes, weights = played(300)
    forged = edited(transcripts, transcripts.write(episodes), "leaf_is_static", np.zeros_like)
    forged = edited(transcripts, forged, "scores", lambda scores: np.full_like(scores, 5000))
    assert np.array_equal(as_columns(transcripts.read(forged, weights))["values"], as_columns(episodes)["values"])


def test_episodes_of_another_game_may_have_no_leaf_to_check():
    transcripts, episodes, weights = played(10, game="tictactoe")
    transcript = edited(transcripts, transcripts.write(episodes), "leaf_is_static", np.zeros_like)
    assert len(transcripts.read(transcript, weights)) == len(episodes)


@pytest.mark.parametrize("game", ["chess", "tictactoe"])
def test_fuzzed_transcripts_are_refused_or_hold_sound_episodes(game):
    transcripts, episodes, weights = played(40, game=game, rule="tree_strap", depth=2, max_plies=12)
    table, generator = msgspec.msgpack.decode(zlib.decompress(transcripts.write(episodes))), np.random.default_rng(0)
    passed = 0
    for _ in range(2000):
        column = bytearray(table[name := generator.choice(list(table))])
        for at in generator.integers(len(column), size=generator.integers(1, 4)):
            column[at] ^= 1 << generator.integers(8)
        column = column[: generator.integers(len(column))] if generator.random() < 0.1 else column
        with contextlib.suppress(BadTranscript):
            read = as_columns(transcripts.read(zlib.compress(msgspec.msgpack.encode(table | {name: column})), weights))
            assert all(np.abs(read[each]).max() <= 1 for each in ("values", "static_values", "finals", "targets"))
            passed += 1
    assert 0 < passed < 1000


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
