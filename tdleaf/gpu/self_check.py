"""Holds a card's results against the CPU's, before the card may train."""

import numpy as np

from tdleaf.agents.experience import Samples
from tdleaf.agents.learner import Trained
from tdleaf.config.settings import Config
from tdleaf.engine import constants as c
from tdleaf.engine.facade import Engine
from tdleaf.engine.memory import Array, new_table
from tdleaf.engine.search_params import TRAINING
from tdleaf.envs.chess.codec import pack_pieces
from tdleaf.errors import Error
from tdleaf.gpu.buffer import CardBuffer
from tdleaf.gpu.card import Card
from tdleaf.gpu.descent import CardDescent
from tdleaf.gpu.self_play import CardSelfPlay, setups_for
from tdleaf.gpu.source import PERFT_DEPTH

_GAMES, _NODES, _STEPS = 16, 30, 600
_BATCH_SIZE = 64
_UNREACHABLE_TARGET = 2  # so that no network has a gradient near zero
_GRADIENT_TOLERANCE, _DIRECTIONS, _PROBE_LENGTH = 1e-3, 6, 1e-8


def packed_board(board: Array) -> Array:
    """A card's `Board`, as a packed position with White to move."""
    own, *bits = board.tolist()
    kinds = {square: sum((plane >> square & 1) << at for at, plane in enumerate(bits)) for square in range(64)}
    pieces = {square: 2 * (kind - 1) + (not own >> square & 1) for square, kind in kinds.items() if kind}
    return pack_pieces(pieces, c.WHITE)


def _moves_agree(card: Card, engine: Engine, positions: Array) -> bool:
    counts, expected = card.zeros(len(positions), np.uint64), []
    card.launch("count_lines", len(positions), len(positions), card.upload(positions), counts)
    for position in positions:
        engine.set_position(position)
        expected.append(engine.perft(PERFT_DEPTH))
    return card.download(counts).tolist() == expected


def _scores_agree(engine: Engine, plies: Array) -> bool:
    """Each search's score must be the CPU engine's score of its leaf."""
    for ply in plies:
        engine.set_position(packed_board(ply["leaf"]))
        if ply["leaf_sign"] * engine.evaluate() != ply["score"]:
            return False
    return len(plies) > 0


def _gradient_agrees(card: Card, trained: Trained, position: Array, generator: np.random.Generator) -> bool:
    """The buffer holds one sample, so every batch has that sample's gradient.

    A unit's slope jumps where its sum is 1, and rounding may put the sum on either side. Noise makes that rare.
    """
    trained = Trained(
        trained.flat + generator.normal(0, 1e-3, trained.flat.size).astype(np.float32), trained.parameters
    )
    sample = Samples.from_values(position[None], np.zeros(1), np.full(1, _UNREACHABLE_TARGET))
    descent = CardDescent(card, CardBuffer(card, 1), trained.parameters, generator)
    descent.buffer.add(sample)
    descent.start_from(trained)
    gradient, inputs = card.download(descent.batch_gradient(_BATCH_SIZE)), trained.parameters.inputs(sample.positions)

    def loss(flat: Array) -> float:
        (logit,) = trained.parameters.weights(flat).logits(inputs)
        return np.logaddexp(0, logit) - logit * (_UNREACHABLE_TARGET + 1) / 2

    # Along a random direction, a gradient's error shows in proportion to the error's length.
    directions = generator.normal(size=(_DIRECTIONS, trained.flat.size))
    steps = _PROBE_LENGTH * directions
    slopes = np.array([loss(trained.flat + step) - loss(trained.flat - step) for step in steps]) / (2 * _PROBE_LENGTH)
    return bool(np.linalg.norm(directions @ gradient - slopes) <= _GRADIENT_TOLERANCE * np.linalg.norm(slopes))


def check_against_the_cpu(card: Card, trained: Trained, config: Config) -> None:
    config = config.changed({"nodes": _NODES, "varied_starts": 0.5, "random_plies": 8})
    generator, weights = np.random.default_rng(0), trained.parameters.weights(trained.flat)
    engine, setups = Engine(weights, new_table(0), TRAINING), setups_for(config, generator, _GAMES, None)
    self_play = CardSelfPlay(card, CardBuffer(card, 1), _GAMES, setups, generator)
    self_play.replace_finished_games(config)
    self_play.search(weights, config, _STEPS)
    plies = np.concatenate([plies for plies, _ in self_play.records(config)])
    if not _moves_agree(card, engine, setups[:, : c.PACKED_WORDS].copy()):
        difference = "moves"
    elif not _scores_agree(engine, plies[plies["leaf_sign"] != 0]):
        difference = "scores"
    elif not any(_gradient_agrees(card, trained, packed_board(root), generator) for root in plies["root"][:2]):
        difference = "gradients"
    else:
        return
    raise Error(
        f"The {card.info.name} computes other {difference} than the CPU, so it will not train. "
        "Undo any overclocking, and update its driver. If that does not help, this is a fault in tdleaf."
    )
