"""The search's switches, margins and rates. Importing this does not load Numba."""

import dataclasses
from dataclasses import dataclass
from typing import Any

NOMINAL_PAWN = 200  # the margins below are for a network whose pawn is worth this
ONE_PLY = 1024  # reductions are in these parts of a ply


def _margin(centipawns: int) -> Any:
    """A difference of scores, which `for_pawn` puts on a network's own scale."""
    return dataclasses.field(default=centipawns, metadata={"margin": True})


def _switch(value: int) -> Any:
    """A choice, or a depth at which a technique starts or ends. `benchmarks/search_tuning.py` leaves these alone."""
    return dataclasses.field(default=value, metadata={"switch": True})


@dataclass(frozen=True, kw_only=True)
class SearchParams:
    """The defaults are the hand-set margins of training. With `selective` 0 the search is plain alpha-beta.

    With `exact_leaf`, a finished iteration's score is the network's own value of the last position of its line.
    Iterations below `bold_depth` are careful: they prune nothing on the principal variation, extend checks, and try
    quiet moves until one answers a threat. At such depths a pruned defence would make most threats look like wins.
    """

    selective: int = _switch(1)
    exact_leaf: int = _switch(0)
    bold_depth: int = _switch(7)
    first_depth: int = _switch(1)  # of iterative deepening
    trouble_margin: int = _margin(40)
    aspiration_window: int = _margin(18)  # 0: none

    # The static score.
    lazy_margin: int = _margin(60)
    lazy_capture_margin: int = _margin(110)
    fifty_move_fade: int = 100  # in 1/256 of the score, at the fiftieth move
    pawn_correction: int = _margin(70)
    piece_correction: int = _margin(60)
    move_correction: int = _margin(60)
    correction_rate: int = 40

    # Pruning a node.
    reverse_futility_margin: int = _margin(70)
    reverse_futility_improving: int = _margin(65)
    reverse_futility_correction: int = 80  # in 1/256 of the correction
    reverse_futility_threat: int = _margin(0)
    razor_margin: int = _margin(300)
    null_move_base: int = 4000
    null_move_per_depth: int = 300
    null_move_lead: int = _margin(200)
    null_move_margin: int = _margin(100)
    probcut_depth: int = _switch(5)
    probcut_margin: int = _margin(210)
    table_probcut_margin: int = _margin(380)
    hindsight_margin: int = _margin(130)

    # Pruning a move.
    late_move_base: int = 48  # in 1/16 of a move
    late_move_growth: int = 16
    futility_base: int = _margin(110)
    futility_margin: int = _margin(95)
    capture_futility_base: int = _margin(220)
    capture_futility_margin: int = _margin(180)
    pruning_history: int = 9000  # the history that is worth a ply
    poor_history: int = 3500
    quiet_exchange_margin: int = 22
    noisy_exchange_margin: int = 90
    delta_margin: int = _margin(170)
    quiescence_moves: int = _switch(2)

    # Extensions.
    singular_depth: int = _switch(6)
    singular_margin: int = _margin(20)  # in 1/16 centipawn for each ply of depth
    double_extension_margin: int = _margin(18)
    triple_extension_margin: int = _margin(90)
    shallow_singular_margin: int = _margin(30)
    deeper_margin: int = _margin(50)
    shallower_margin: int = _margin(10)

    # Late move reductions.
    reduction_depth: int = _switch(2)
    reduction_base: int = 850
    reduction_growth: int = 420
    reduction_noisy: int = 1100
    reduction_cut_node: int = 1500
    reduction_worsening: int = 700
    reduction_pv: int = 700
    reduction_former_pv: int = 700
    reduction_table_fail_low: int = 0
    reduction_table_depth: int = 0
    reduction_in_check: int = 0
    reduction_check: int = 900
    reduction_killer: int = 700
    reduction_noisy_table_move: int = 800
    reduction_cutoffs: int = 800
    reduction_correction: int = 60  # in 1/16 for each centipawn of correction
    reduction_history: int = 9000  # the history that is worth a ply

    # Move ordering.
    bonus_per_depth: int = 280
    bonus_offset: int = 150
    malus_per_depth: int = 300
    max_bonus: int = 2300
    surprise_margin: int = _margin(80)
    static_change_bonus: int = 90  # in 1/16 for each centipawn
    escape_history: int = 8000
    check_history: int = 8000

    def for_pawn(self, pawn: float) -> "SearchParams":
        """The same search for a network whose pawn is worth `pawn` centipawns."""
        margins = [field.name for field in dataclasses.fields(self) if "margin" in field.metadata]
        scaled = {name: round(getattr(self, name) * pawn / NOMINAL_PAWN) for name in margins}
        return dataclasses.replace(self, **scaled)


TRAINING = SearchParams(exact_leaf=1, first_depth=2, bold_depth=100, reduction_depth=3)
# Tuned in self-play at 20,000 nodes a move, as `benchmarks/search_tuning.py --spsa` does it.
PLAY = SearchParams(
    trouble_margin=35,
    aspiration_window=13,
    fifty_move_fade=120,
    pawn_correction=65,
    piece_correction=78,
    move_correction=62,
    correction_rate=45,
    reverse_futility_margin=44,
    reverse_futility_improving=53,
    reverse_futility_correction=93,
    reverse_futility_threat=62,
    razor_margin=240,
    null_move_base=4950,
    null_move_per_depth=385,
    null_move_lead=150,
    null_move_margin=71,
    probcut_margin=211,
    table_probcut_margin=445,
    hindsight_margin=124,
    late_move_base=85,
    late_move_growth=15,
    futility_base=52,
    futility_margin=82,
    capture_futility_base=286,
    capture_futility_margin=132,
    pruning_history=5667,
    poor_history=4517,
    quiet_exchange_margin=18,
    noisy_exchange_margin=64,
    delta_margin=163,
    singular_margin=16,
    double_extension_margin=20,
    triple_extension_margin=111,
    shallow_singular_margin=36,
    deeper_margin=38,
    shallower_margin=11,
    reduction_base=846,
    reduction_growth=313,
    reduction_noisy=1021,
    reduction_cut_node=1326,
    reduction_worsening=601,
    reduction_pv=749,
    reduction_former_pv=690,
    reduction_table_fail_low=800,
    reduction_table_depth=500,
    reduction_in_check=900,
    reduction_check=1055,
    reduction_killer=440,
    reduction_noisy_table_move=725,
    reduction_cutoffs=695,
    reduction_correction=66,
    reduction_history=11684,
    bonus_per_depth=335,
    bonus_offset=123,
    malus_per_depth=454,
    max_bonus=2173,
    static_change_bonus=59,
    escape_history=7702,
    check_history=9840,
)
