"""The kernels' own sources, on the CPU."""

import contextlib
import dataclasses
import itertools
import sys
from types import SimpleNamespace

import chess
import numpy as np
import pytest
from emulated_card import INFO, EmulatedCard
from support import ROOT, random_boards, random_game, random_weights

from tdleaf.agents import rules, schedule
from tdleaf.agents.experience import Episodes, Samples
from tdleaf.agents.learner import Trained
from tdleaf.agents.networks import parameters_of
from tdleaf.agents.optimiser import LocalOptimiser
from tdleaf.config.settings import Config
from tdleaf.engine.facade import Engine
from tdleaf.engine.memory import new_table
from tdleaf.engine.search_params import TRAINING
from tdleaf.envs.chess.codec import pack_all, unpack
from tdleaf.errors import Error, InputError
from tdleaf.gpu import buffer, source
from tdleaf.gpu.buffer import CardBuffer
from tdleaf.gpu.descent import CardDescent
from tdleaf.gpu.self_play import CardSelfPlay, game_bytes, setups_for
from tdleaf.nn.architecture import value_of

CONFIG = schedule.scheduled(
    schedule.for_new_run(Config(mode="gpu", hidden=64, buckets=4, king_buckets=5, nodes=20, max_plies=60)), 0
)
PARAMETERS, WEIGHTS = parameters_of(CONFIG), random_weights(hidden=64, architecture="nnue")
# Without the noise, sums of these rounded weights would lie exactly where a unit's slope jumps.
NOISE = np.random.default_rng(0).normal(0, 1e-3, PARAMETERS.size).astype(np.float32)
TRAINED = Trained(PARAMETERS.fitted_to(WEIGHTS.tensors) + NOISE, PARAMETERS)
SOURCE = source.kernel_source(PARAMETERS.shape, CONFIG.max_plies).replace("PERFT_DEPTH = 2", "PERFT_DEPTH = 3")


@pytest.fixture(scope="module")
def card(tensorflow):
    return EmulatedCard(SOURCE)


def packed(boards):
    from tdleaf.gpu.self_check import packed_board

    return np.array([packed_board(board) for board in boards]).reshape(-1, 4)


def engine_at(position, weights=WEIGHTS):
    engine = Engine(weights, new_table(0), TRAINING)
    engine.set_position(position)
    return engine


def finished_games(card, setups, config=CONFIG, games=12, weights=WEIGHTS):
    """Their records, and the buffer after they have been stored."""
    store = CardBuffer(card, 10_000)
    self_play = CardSelfPlay(card, store, games, setups, np.random.default_rng(0))
    self_play.replace_finished_games(config)
    while self_play._queries.view(np.int32).reshape(games, -1)[:, 9].any():
        self_play.search(weights, config, 200)
    records = self_play.records(config)
    self_play.replace_finished_games(config)
    store.read_counts()
    return records, store


def setups_of(*fens):
    return np.column_stack([pack_all([chess.Board(fen, chess960=True) for fen in fens]), [0] * len(fens)])


@pytest.fixture(scope="module")
def played(card):
    return finished_games(card, setups_for(CONFIG.changed({"varied_starts": 0.7}), np.random.default_rng(1), 40, None))


def test_perft_in_chess_and_chess960(card):
    hard = [
        "r3k2r/p1ppqpb1/bn2pnp1/3PN3/1p2P3/2N2Q1p/PPPBBPPP/R3K2R w KQkq - 0 1",
        "8/2p5/3p4/KP5r/1R3p1k/8/4P1P1/8 w - - 0 1",
        "r3k2r/Pppp1ppp/1b3nbN/nP6/BBP1P3/q4N2/Pp1P2PP/R2Q1RK1 w kq - 0 1",
        "8/8/8/2k5/3Pp3/8/8/4K3 b - d3 0 1",
        "1rk3r1/8/8/8/8/8/8/qRK3R1 w GBgb - 0 1",
    ]
    boards = [chess.Board(fen, chess960=True) for fen in hard] + random_boards(100)
    for number in range(0, 960, 24):
        start = chess.Board.from_chess960_pos(number)
        start.knights, start.bishops, start.queens = 0, 0, 0  # so that castling is open
        start.set_piece_map(
            {at: start.piece_at(at) for at in chess.scan_forward(start.pawns | start.rooks | start.kings)}
        )
        start.castling_rights = start.rooks
        boards += [board.copy() for board in random_game(number, 9, start.fen(), chess960=True) if board.ply() % 3 == 0]
    positions, counts = pack_all(boards), card.zeros(len(boards), np.uint64)
    card.launch("count_lines", len(boards), len(boards), card.upload(positions), counts)
    assert counts[0] == 97_862 and sum(board.has_chess960_castling_rights() for board in boards) > 100
    assert counts.tolist() == [engine_at(position).perft(3) for position in positions]


def test_every_search_scores_its_leaf_as_the_cpu_does(played):
    plies = np.concatenate([plies for plies, _ in played[0]])
    static = plies[plies["leaf_sign"] != 0]
    assert len(static) > 0.9 * len(plies) > 200 and set(static["leaf_sign"]) == {-1, 1}
    assert [engine_at(leaf).evaluate() for leaf in packed(static["leaf"])] == list(
        static["leaf_sign"] * static["score"]
    )
    assert all(score == 0 or abs(score) > 29_000 for score in plies["score"][plies["leaf_sign"] == 0])


def test_each_game_is_a_chain_of_legal_moves(played):
    for plies, _ in played[0]:
        boards = [unpack(root) for root in packed(plies["root"])]
        for before, after in itertools.pairwise(boards):
            before.chess960, before.castling_rights = True, before.rooks & chess.BB_RANK_1  # a `Board` has no rights
            children = set()
            for square in (None, *chess.SquareSet((before.pawns & before.occupied_co[0] & chess.BB_RANK_5) << 8)):
                before.ep_square = square
                for move in list(before.legal_moves):
                    (child := before.copy()).push(move)
                    children.add(child.mirror().board_fen())
            assert after.board_fen() in children


@pytest.mark.parametrize(("td_lambda", "root_targets"), [(0.7, True), (0.95, False)])
def test_the_samples_are_those_of_the_rule_td_leaf(card, td_lambda, root_targets):
    config = CONFIG.changed({"td_lambda": td_lambda, "root_targets": root_targets, "max_plies": 60})
    records, store = finished_games(card, setups_for(config, np.random.default_rng(2), 9, None), config, games=4)
    episodes = []
    for plies, final in records:
        players = np.arange(len(plies)) % 2
        columns = {
            "roots": plies["root"],
            "leaves": plies["leaf"],
            "root_players": players,
            "leaf_players": players ^ (plies["leaf_sign"] < 0),
            "values": (1 - 2 * players) * value_of(plies["score"]),
            "leaf_is_static": plies["leaf_sign"] != 0,
            "root_is_quiet": plies["root_is_quiet"] != 0,
        }
        ends = {"last_rows": np.array([len(plies) - 1]), "finals": np.array([final * (-1) ** len(plies)])}
        episodes.append(Episodes(**columns, **ends, static_values=None, tree=None))
    expected = Samples.joined([rules.td_leaf(episode, config) for episode in episodes])

    def in_order(boards, targets):
        order = np.lexsort([targets, *boards.T])
        return boards[order].tolist(), targets[order]

    boards, targets = in_order(store.boards.reshape(-1, 4)[: len(store)], store.targets[: len(store)])
    assert boards == in_order(expected.positions, expected.targets)[0]
    assert targets == pytest.approx(in_order(expected.positions, expected.targets)[1], abs=1e-5)
    tally, errors = store.take_tally(), sum(np.abs(rules.td_errors(each.values, each)).sum() for each in episodes)
    assert (tally.episodes, tally.positions) == (4, sum(map(len, episodes)))
    assert tally.td_error_ppm == pytest.approx(1e6 * errors, rel=1e-4)
    assert store.take_tally().positions == 0 and store.counts[buffer.NODES] > 20 * tally.positions


@pytest.mark.parametrize(
    ("fen", "plies", "final"),
    [
        pytest.param("k7/8/1K6/8/8/8/8/7R w - - 0 1", 1, -1, id="mate in one"),
        pytest.param("k7/8/2K5/8/8/8/8/7R w - - 0 1", 3, -1, id="mate in two"),
        pytest.param("7k/8/8/8/8/8/6q1/7K w - - 0 1", 1, 0, id="no mating material"),
        pytest.param("k7/2Q5/1K6/8/8/8/8/8 b - - 0 1", 0, 0, id="stalemate"),
        pytest.param("7k/8/8/8/8/8/R7/K7 w - - 99 1", 1, 0, id="fifty moves"),
    ],
)
def test_games_end_by_the_rules(card, fen, plies, final):
    ((record, found),), _ = finished_games(card, setups_of(fen), CONFIG.changed({"nodes": 2000}), games=1)
    assert (len(record), found) == (plies, final)


def test_a_game_outlives_a_change_of_weights(card):
    other = random_weights(hidden=64, architecture="nnue", seed=5)
    self_play = CardSelfPlay(card, CardBuffer(card, 1), 1, setups_of(chess.STARTING_FEN), np.random.default_rng(0))
    self_play.replace_finished_games(CONFIG)
    self_play.search(WEIGHTS, CONFIG, 100)
    earlier = len(self_play.records(CONFIG)[0][0])
    self_play.search(other, CONFIG, 400)
    later = self_play.records(CONFIG)[0][0][earlier + 1 :]
    assert earlier and len(later)
    assert [engine_at(leaf, other).evaluate() for leaf in packed(later["leaf"])] == list(
        later["leaf_sign"] * later["score"]
    )


def descent_with(card, count, slots=1000):
    positions = pack_all(random_boards(count))
    samples = Samples.from_values(positions, np.zeros(count), np.random.default_rng(0).uniform(-1, 1, count))
    descent = CardDescent(card, CardBuffer(card, slots), PARAMETERS, np.random.default_rng(0))
    descent.buffer.add(samples)
    descent.start_from(TRAINED)
    return descent, samples


def drawn(descent, samples, batch_size):
    targets = descent._batch.view(np.float32).reshape(batch_size, -1)[:, 34]
    return np.array([samples.targets.tolist().index(target) for target in targets])


def test_steps_agree_with_tensorflow_and_the_cpus_optimiser(card):
    from tdleaf.value_model import ValueModel

    (descent, samples), optimiser, flat, loss = descent_with(card, 50), LocalOptimiser(), TRAINED.flat, 0
    stage = schedule.Stage(config=CONFIG, optimiser_steps=99)
    for _ in range(3):
        descent._step(stage, 96)
        batch = samples[drawn(descent, samples, 96)]
        gradient, mean = ValueModel(PARAMETERS).gradient(flat, *batch.columns())
        for block, expected in PARAMETERS.split(gradient).items():
            found = PARAMETERS.split(descent._gradient)[block]
            assert np.linalg.norm(found - expected) < 1e-3 * np.linalg.norm(expected), block.name
        flat = optimiser.step(flat, gradient, PARAMETERS.decayed, stage.learning_rate, CONFIG.weight_decay)
        loss += 96 * mean
    steps = descent_with(card, 50)[0].gradient(TRAINED, stage, 3, 96)
    assert np.linalg.norm(steps.vector - (flat - TRAINED.flat)) < 1e-2 * np.linalg.norm(steps.vector)
    assert steps.summed_loss == pytest.approx(loss, rel=1e-4)


def test_batches_come_from_the_newest_samples_of_a_ring_that_has_wrapped(card):
    descent, samples = descent_with(card, 50, slots=16)
    descent.buffer.resize(10)
    descent.batch_gradient(200)
    assert set(drawn(descent, samples, 200)) == set(range(40, 50))


@pytest.mark.parametrize(
    ("right", "wrong", "difference"),
    [
        ("", "", None),
        ("(pushes & RANK_3) << 8", "(pushes & RANK_3) << 16", "moves"),
        ("high * high * high_unit", "high * low * high_unit", "scores"),
        ("[unit] * 2 * sum", "[unit] * sum", "gradients"),
    ],
)
def test_the_check_at_the_start_refuses_a_card_that_errs(right, wrong, difference):
    from tdleaf.gpu.self_check import check_against_the_cpu

    config = CONFIG.changed({"hidden": 64 if difference else 256})  # at 256, a lane loads four words at once
    parameters = parameters_of(config)
    trained = Trained(parameters.fitted_to(random_weights(config.hidden, architecture="nnue").tensors), parameters)
    card = EmulatedCard(source.kernel_source(parameters.shape, config.max_plies).replace(right, wrong))
    with pytest.raises(Error, match=f"other {difference} than the CPU") if difference else contextlib.nullcontext():
        check_against_the_cpu(card, trained, config)


@pytest.mark.parametrize(("gigabytes", "multiprocessors"), [(3, 22), (5, 30), (22, 128), (78, 132)])
def test_it_sizes_itself_to_the_free_memory(card, gigabytes, multiprocessors):
    from tdleaf.gpu.sizing import games_and_slots

    config, size = schedule.scheduled(schedule.for_new_run(Config(mode="gpu")), 0), sum(game_bytes(card)) + 15_000
    info = dataclasses.replace(INFO, free_bytes=gigabytes << 30, multiprocessors=multiprocessors)
    games, slots = games_and_slots(info, config, size)
    assert games >= 10_000 and 0.7 < (games * size + slots * buffer.BYTES_PER_SAMPLE) / info.free_bytes < 0.8
    games, slots = games_and_slots(info, config.changed({"buffer_size": 1000}), size)
    assert slots >= 2 * config.max_plies * games  # else two threads of one launch could write the same slot
    with pytest.raises(InputError, match="too little free memory"):
        games_and_slots(dataclasses.replace(info, free_bytes=1 << 20), config, size)


@pytest.mark.parametrize("capability", ["75", "90", "120"])
def test_nvrtc_compiles_the_kernels_for_real_cards(capability):
    compiler = pytest.importorskip("cupy.cuda.compiler")
    from tdleaf.gpu.cuda import COMPILE_OPTIONS

    shape = parameters_of(schedule.for_new_run(Config(mode="gpu"))).shape
    program = compiler._NVRTCProgram(source.kernel_source(shape, 200), method="cubin")
    binary, _ = program.compile((*COMPILE_OPTIONS, f"-arch=sm_{capability}"))
    assert binary.startswith(b"\x7fELF") and b"score_positions" in binary


BARE_BENCHMARK = """
import contextlib, runpy, sys, types
sys.path.insert(0, sys.argv[1])
sys.modules |= dict.fromkeys(["tensorflow", "msgspec", "safetensors", "psutil", "setproctitle", "cryptography", "cupy"])
from emulated_card import EmulatedCard
from tdleaf import gpu
from tdleaf.gpu import sizing
from tdleaf.envs import defaults
gpu.cuda = types.SimpleNamespace(opened=lambda index, source: contextlib.nullcontext(EmulatedCard(source)))
sizing._GAMES_PER_MULTIPROCESSOR, defaults.CHESS_ON_CARDS.batch_size.points[1] = 8, 64
sys.argv = [sys.argv[2], "kernels", "--hidden", "64", "--seconds", "0", "--steps", "2"]
import tdleaf.gpu.self_play
tdleaf.gpu.self_play.MAX_BATCH_SECONDS = 0.5
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def test_the_check_and_the_benchmark_need_no_compiled_package_but_numpy_and_numba(run):
    out = run("-c", BARE_BENCHMARK, ROOT / "tests", ROOT / "benchmarks" / "gpu.py", command=[sys.executable]).out
    assert "has the CPU's moves, scores and gradients" in out
    assert "samples a second" in out


def test_a_missing_compiler_is_named_and_only_the_chosen_card_is_opened(monkeypatch):
    from tdleaf.gpu import cuda

    def compile_without_nvrtc(module):
        raise RuntimeError("CuPy failed to load libnvrtc.so")

    opened = []
    monkeypatch.setattr(cuda.cupy.cuda, "Device", lambda index: SimpleNamespace(use=lambda: opened.append(index)))
    monkeypatch.setattr(cuda.cupy.cuda.runtime, "getDeviceCount", lambda: 4)
    monkeypatch.setattr(cuda.cupy, "RawModule", type("Module", (SimpleNamespace,), {"compile": compile_without_nvrtc}))
    monkeypatch.setattr(cuda, "_describe", lambda index: INFO)
    assert cuda.count_cards() == 4
    with pytest.raises(Error, match="NVRTC, cannot be used"), cuda.opened(2, SOURCE):
        pass
    assert opened == [2]


def test_the_host_works_while_the_card_searches(card):
    self_play = CardSelfPlay(card, CardBuffer(card, 200), 1, setups_of(chess.STARTING_FEN), np.random.default_rng(0))
    from_cpu_workers = iter([400, 600])
    assert self_play.play(WEIGHTS, CONFIG, 1000, meanwhile=lambda: next(from_cpu_workers)).positions == 0
    assert list(from_cpu_workers) == []
