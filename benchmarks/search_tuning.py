"""Tunes the search at equal nodes: tries NAME=VALUE,NAME=VALUE against the present one, or moves all by SPSA."""

import argparse
import dataclasses
import json
from pathlib import Path

import numpy as np
from common import parser

from tdleaf.engine.memory import new_table
from tdleaf.engine.search_params import PLAY, SearchParams
from tdleaf.matches.elo import Sprt
from tdleaf.matches.match import Match, play_matches
from tdleaf.matches.match_result import MatchResult
from tdleaf.matches.players import PlayerSpec
from tdleaf.runs.players import find_player
from tdleaf.search.chess_search import ChessSearcher
from tdleaf.search.searcher import Limit, Searcher
from tdleaf.system.processes import usable_cores

SAVE_TIME = ("lazy_margin", "lazy_capture_margin")  # games at equal nodes would see only what these cost
TUNED = [
    field.name
    for field in dataclasses.fields(SearchParams)
    if "switch" not in field.metadata and field.name not in SAVE_TIME
]
PROBE, RATE = 0.4, 0.003  # of a parameter's logarithm: how far it is tried, and how far a won game moves it
PAIRS_IN_A_STEP = 64  # each step starts its processes anew


@dataclasses.dataclass(frozen=True)
class Tuned(PlayerSpec):
    params: SearchParams = PLAY

    def searcher(self, megabytes: float = 16) -> Searcher:
        return ChessSearcher(self.network("search"), new_table(megabytes), params=self.params)


def match_of(player: PlayerSpec, nodes: int, seed: int, *params: SearchParams) -> Match:
    players = [Tuned(player.name, player.game, player.weights, params=each) for each in params]
    return Match(players=players, paces=[Limit(nodes=nodes)] * 2, seed=seed, decisive=700)


def scaled(logarithms: np.ndarray) -> dict[str, int]:
    return {name: max(round(getattr(PLAY, name) * np.exp(own)), 1) for name, own in zip(TUNED, logarithms, strict=True)}


def spsa(player: PlayerSpec, options: argparse.Namespace) -> None:
    """Each pair of games tries all parameters at once, a random way and the opposite. It goes on from its file."""
    path = Path(options.spsa)
    state = json.loads(path.read_text()) if path.exists() else {"pairs": 0, "logarithms": [0.0] * len(TUNED)}
    logarithms = np.array(state["logarithms"])
    for first in range(state["pairs"], options.games // 2, PAIRS_IN_A_STEP):
        ways = np.random.default_rng(first).choice([-1, 1], (PAIRS_IN_A_STEP, len(TUNED)))
        tried = [
            [dataclasses.replace(PLAY, **scaled(logarithms + sign * PROBE * way)) for sign in (1, -1)] for way in ways
        ]
        matches = [match_of(player, options.nodes, first + index, *two) for index, two in enumerate(tried)]
        for index, pair in play_matches(matches, 1, usable_cores()):
            logarithms += RATE * sum(pair.results) * ways[index]
        path.write_text(json.dumps({"pairs": first + PAIRS_IN_A_STEP, "logarithms": logarithms.tolist()}))
    print(",".join(f"{name}={value}" for name, value in scaled(logarithms).items()))


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("changes", nargs="*")
    flags.add_argument("--spsa", metavar="FILE", help="where SPSA keeps its state")
    flags.add_argument("--player", default="default")
    flags.add_argument("--nodes", type=int, default=20_000)
    flags.add_argument("--games", type=int, default=2000, help="at most")
    flags.add_argument("--sprt", default="0,20")
    options = flags.parse_args()
    player = find_player(options.player, options.runs_dir)
    if options.spsa:
        spsa(player, options)
    for text in options.changes:
        changes = {name: int(value) for name, value in (each.split("=") for each in text.split(","))}
        match = match_of(player, options.nodes, 10**9, dataclasses.replace(PLAY, **changes), PLAY)
        result = MatchResult(match, sprt=Sprt.parse(options.sprt))
        list(result.play(options.games // 2, usable_cores()))
        print(text, result.as_json(), flush=True)


if __name__ == "__main__":
    main()
