"""Rates every second skill level, each against the next, on a scale where Stockfish's level 0 is 0."""

import itertools
import shlex

from common import TDLEAF, parser, report_match

from tdleaf.ratings.bradley_terry import EloScale, Result

STOCKFISH = "uci:stockfish 'option.Skill Level=0'"


def at_level(level: int) -> str:
    return f"uci:{shlex.join([*TDLEAF, 'uci'])} 'option.Skill Level={level}'"


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--games", type=int, default=100)
    options = flags.parse_args()
    levels = range(0, 21, 2)
    # Stockfish's level 0 chooses its move at depth 1, so more nodes would only cost time.
    pairings = dict.fromkeys(itertools.pairwise(map(at_level, levels)), "50000")
    pairings |= {(at_level(level), STOCKFISH): "50000,2000" for level in (0, 6, 8)}
    results = [
        Result(*pairing, report_match(*pairing, "--nodes", nodes, "--games", options.games)["pairs"])
        for pairing, nodes in pairings.items()
    ]
    scale = EloScale(results, {STOCKFISH: 0})
    for level in levels:
        print(f"Level {level}: {scale.rating(at_level(level)).text()}")


if __name__ == "__main__":
    main()
