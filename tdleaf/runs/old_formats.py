"""Reads what earlier run formats stored in another way. These tables describe files, so they must never change."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tdleaf.engine.constants import CASTLING_SHIFT
from tdleaf.engine.memory import Array
from tdleaf.matches.elo import Elo, Pairs
from tdleaf.nn.architecture import Block, Sharing
from tdleaf.nn.parameters import block_size
from tdleaf.nn.training_state import POWERS, NamedSlots, Slots
from tdleaf.nn.weights import Weights
from tdleaf.ratings.bradley_terry import Estimate, Result

# optimizer.state held flat vectors. These were their blocks in order, each with its rate factor.
_OTHER_GAMES = (
    "input.own:1 hidden_bias.own:1 output.own:1 output_bias.own:1 pattern.own:1 linear.own:1 output.buckets:1"
)
_CHESS_FRONT = "input.own:0.5 input.region:1"
_CHESS_BACK = (
    "hidden_bias.own:1 output.own:1 output_bias.own:1 pattern.own:3 linear.own:2.5 linear.region:5 input.plane:1 "
    "linear.plane:5 output.buckets:1 pattern.buckets:3"
)
_CHESS = {
    "two-view-screlu": f"{_CHESS_FRONT} {_CHESS_BACK}",
    "attack-states": (
        f"{_CHESS_FRONT} state_input.own:0.5 state_input.region:1 state_linear.own:1 state_linear.region:2 "
        f"{_CHESS_BACK} state_input.plane:1 state_linear.plane:3 state_bias.own:1 state_output.own:1 "
        "state_output.buckets:1 tempo_pattern.own:0.5 tempo_pattern.buckets:1"
    ),
}
# Format 1 had a bit for each corner's castling right. These are the bits of those rooks' files.
_CASTLING_BITS = {8: CASTLING_SHIFT + 7, 9: CASTLING_SHIFT, 10: CASTLING_SHIFT + 15, 11: CASTLING_SHIFT + 8}


def named_slots(vectors: Slots, weights: Weights) -> NamedSlots:
    layout = _CHESS[weights.architecture.name] if weights.game == "chess" else _OTHER_GAMES
    named: NamedSlots = {slot: {} for slot in POWERS}
    start = 0
    for name, rate_factor in (word.split(":") for word in layout.split()):
        tensor, sharing = name.split(".")
        size = block_size(Block(tensor, Sharing[sharing.upper()]), weights.tensors[tensor])
        for slot, power in POWERS.items():
            named[slot][name] = (
                vectors[slot][start : start + math.prod(size)].reshape(size) * float(rate_factor) ** power
            )
        start += math.prod(size)
    if start != vectors["parameters"].size:
        raise ValueError("optimizer.state does not fit the weights")
    return named


def settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Without the choices that are gone. The run keeps its size, and plays itself from all its start positions."""
    gone = ["endings_first", "widen", *(["opponents"] if stored.get("opponents") == "snapshots" else [])]
    return {name: value for name, value in stored.items() if name not in gone}


def estimate(stored: Estimate) -> Estimate:
    """A fork of the bundled network was stored as level with `default`. This is the rating of that time's network."""
    return Estimate(stored.first, "reference", Elo(95, 76, 114)) if stored.second == "default" else stored


@dataclass(frozen=True)
class _Snapshot:
    rating: float | None = None
    reference_pairs: dict[int, Pairs] = field(default_factory=dict)  # by the nodes that `reference` had


@dataclass(frozen=True)
class ReferenceGames:
    """ratings.json kept each snapshot's games against `reference` apart. A telling rating stands for those games."""

    snapshots: dict[str, _Snapshot] = field(default_factory=dict)

    def results(self) -> list[Result]:
        return [
            Result(name, "reference" if nodes == 1000 else f"reference/{nodes}", pairs)
            for name, snapshot in self.snapshots.items()
            for nodes, pairs in snapshot.reference_pairs.items()
            if snapshot.rating is None
        ]


def move_castling_bits(positions: Array) -> None:
    details = positions[:, -1]
    for old_bit, new_bit in _CASTLING_BITS.items():
        has_right = details >> old_bit & 1
        details ^= has_right << old_bit | has_right << new_bit
