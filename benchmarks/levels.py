"""Rates the skill levels, each against the next that is listed, on a scale where Stockfish's level 0 is 0."""

import itertools
import sys
from pathlib import Path

from common import parser, report_match

from tdleaf.evaluation.bradley_terry import EloScale, Result

STOCKFISH = "uci:stockfish 'option.Skill Level=0'"


def at_level(level: int) -> str:
    return f"uci:{Path(sys.executable).with_name('tdleaf-uci')} 'option.Skill Level={level}'"


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--games", type=int, default=100)
    flags.add_argument("--step", type=int, default=2)
    options = flags.parse_args()
    levels = range(0, 21, options.step)
    pairings = [*itertools.pairwise(map(at_level, levels)), (at_level(0), "random")]
    pairings += [(at_level(level), STOCKFISH) for level in levels if level <= 6]
    results = [
        Result(*pairing, report_match(*pairing, "--nodes", 50_000, "--games", options.games)["pairs"])
        for pairing in pairings
    ]
    scale = EloScale(results, {STOCKFISH: 0})
    for level in levels:
        print(f"Level {level}: {scale.rating(at_level(level)).text()}")


if __name__ == "__main__":
    main()
