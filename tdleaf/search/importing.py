"""Reads another engine's network. The file does not say its dialect, so each reading is tried on some positions."""

import dataclasses
import functools
import hashlib
import random

import chess
import numpy as np

from tdleaf.config.settings import DEFAULT_GAME
from tdleaf.engine.constants import KING, PAWN, QUEEN
from tdleaf.engine.memory import Array
from tdleaf.envs.chess.codec import pack_pieces, piece_codes
from tdleaf.errors import InputError
from tdleaf.nn.architectures import nnue
from tdleaf.nn.bullet_file import Dialect, decode_bullet, shown_mirroring
from tdleaf.nn.weights import Weights
from tdleaf.search.score_scale import LEVEL_POSITIONS

_PROBES_PER_POSITION = 40
_LEAST_QUEEN_IN_PAWNS, _LEAST_QUEEN_LOGITS = 2.5, 0.05
_LEAST_AGREEMENT = 0.9  # the share of the probes in which a queen more must be better than a queen less
_CLEAR_LIKENESS = 0.25
_SAME_LOGITS = 0.004  # under a centipawn


@functools.cache
def _probes() -> Array:
    """[kinds, 2, probes, 4]: level positions of many sizes, with one more piece for the mover, or for the other."""
    generator, probes = random.Random(0), []
    for board in [*map(chess.Board, LEVEL_POSITIONS)] * _PROBES_PER_POSITION:
        pieces, kept_share = piece_codes(board), generator.uniform(0.3, 1)
        for square in [square for square, piece in pieces.items() if piece // 2 != KING and piece % 2 == 0]:
            if pieces.get(square ^ 56) == pieces[square] + 1 and (len(pieces) > 30 or generator.random() > kept_share):
                del pieces[square], pieces[square ^ 56]
        free = generator.choice([at for at in range(chess.A2, chess.A5) if not {at, at ^ 56} & pieces.keys()])
        flip = generator.choice([0, chess.H1])
        additions = [[{free: 2 * kind}, {free ^ 56: 2 * kind + 1}] for kind in range(KING)]
        probes.append(
            [
                [pack_pieces({at ^ flip: piece for at, piece in (pieces | added).items()}, 0) for added in both]
                for both in additions
            ]
        )
    return np.array(probes).transpose(1, 2, 0, 3)


@dataclasses.dataclass(frozen=True)
class Reading:
    dialect: Dialect
    weights: Weights

    @functools.cached_property
    def logits(self) -> Array:
        probes = _probes()
        return self.weights.logits(self.weights.chess_inputs(probes.reshape(-1, 4))).reshape(probes.shape[:3])

    @property
    def piece_logits(self) -> Array:
        """What a pawn, knight, bishop, rook and queen are worth."""
        return (self.logits[:, 0] - self.logits[:, 1]).mean(axis=1) / 2

    @property
    def knows_the_pieces(self) -> bool:
        pawn, queen = self.piece_logits[[PAWN, QUEEN]]
        agreement = (self.logits[QUEEN, 0] > self.logits[QUEEN, 1]).mean()
        return (
            pawn > 0
            and queen > max(_LEAST_QUEEN_IN_PAWNS * pawn, _LEAST_QUEEN_LOGITS)
            and agreement >= _LEAST_AGREEMENT
        )


def _read(data: bytes, shape: nnue.NnueShape, dialect: Dialect, source: str) -> Reading:
    weights = Weights(
        game=DEFAULT_GAME,
        architecture=nnue.ARCHITECTURE,
        shape=dataclasses.replace(shape, mirror=dialect.mirror),
        tensors=decode_bullet(data, shape, dialect, source),
        imported_from=f"{source} (SHA-256 {hashlib.sha256(data).hexdigest()[:16]})",
    )
    return Reading(dialect, weights)


def _check_range(weights: Weights, source: str) -> None:
    advice = "Check --hidden, --buckets and --scales."
    if any(np.abs(weights.tensors[name]).max() > np.float32(most) for name, most in nnue.ARCHITECTURE.limits.items()):
        raise InputError(f"{source} has output weights beyond ±127 in 64, which the engine cannot hold. {advice}")
    if nnue.overflowing_units(weights.tensors).any():
        raise InputError(f"{source} has input weights whose sums could overflow the engine's 16 bits. {advice}")


def _mirrorings(plainly_read: Reading, given: bool | None, source: str) -> list[bool]:
    """Those that the file may have."""
    tensors = plainly_read.weights.tensors
    shown = shown_mirroring(tensors)
    if shown is not None and given not in (None, shown):
        state, flag = ("mirrored", "--nomirror") if shown else ("not mirrored", "--mirror")
        raise InputError(f"The king's weights in {source} show that its inputs are {state}. Leave {flag} out.")
    if given is not None or shown is not None:
        return [bool(shown if given is None else given)]
    squares = tensors["input"].reshape(-1, 8, tensors["input"].shape[1])
    layout = np.reshape(plainly_read.weights.shape.settings()["king_layout"].split(","), (8, -1))
    is_symmetric = np.array_equal(squares, squares[:, ::-1]) and layout.shape[1] == 4
    return [True] if is_symmetric else [True, False]


def _likeness_of_buckets(reading: Reading) -> float:
    """Output buckets learn much the same, so in the right order each bucket's weights resemble the next one's."""
    outputs = reading.weights.tensors["output"]
    return float((outputs[1:] * outputs[:-1]).sum() / np.square(outputs).sum())


def read_network(
    data: bytes, shape: nnue.NnueShape, source: str, *, mirror: bool | None, order: str | None, scales: tuple[int, int]
) -> Reading:
    """The one reading that fits the file. `mirror` and `order` are None where the user has left them open."""
    first = _read(data, shape, Dialect(scales=scales), source)
    _check_range(first.weights, source)
    mirrorings = _mirrorings(first, mirror, source)
    orders = ["bucket"] if shape.buckets == 1 else ["bucket", "unit"]
    readings = [_read(data, shape, Dialect(mirrorings[0], each, scales), source) for each in orders]
    sound = [each for each in readings if each.knows_the_pieces]
    if not sound:
        values = ", ".join(f"{logits:.2f}" for logits in readings[0].piece_logits)
        raise InputError(
            f"As read, {source} cannot tell a queen from a pawn: from pawn to queen, its pieces are worth {values} "
            "logits. Check that the file is whole, and has one layer of SCReLU units. Then check --hidden, --buckets, "
            "--king_layout, --scales, --output_order and --nomirror."
        )
    if order and shape.buckets > 1:
        if not (sound := [each for each in sound if each.dialect.output_order == order]):
            raise InputError(f"With --output_order {order}, {source} cannot tell a queen from a pawn. Leave that out.")
    best, *others = sorted(sound, key=_likeness_of_buckets, reverse=True)
    for other in others:
        differs = np.abs(best.logits - other.logits).max() > _SAME_LOGITS
        if differs and _likeness_of_buckets(best) - _likeness_of_buckets(other) < _CLEAR_LIKENESS:
            raise InputError(
                f"The output weights of {source} do not show their order. Give --output_order bucket if bullet saved "
                "them with .transpose(), and otherwise --output_order unit."
            )
    if len(mirrorings) > 1:
        raise InputError(
            f"The weights of {source} do not show whether its inputs are mirrored. Give --nomirror for bullet's "
            "Chess768 or ChessBuckets, or --mirror for ChessBucketsMirrored and for tdleaf's usual networks."
        )
    return best
