"""Plays the search with changed margins against the present one, at equal nodes: NAME=VALUE,NAME=VALUE ..."""

import dataclasses
from typing import Any

from common import parser

from tdleaf.engine.constants import Tuning
from tdleaf.evaluation.elo import Sprt
from tdleaf.evaluation.match import Match, Score, play_pairs
from tdleaf.evaluation.players import PlayerSpec, find_player
from tdleaf.search.chess_search import ChessSearcher
from tdleaf.search.searcher import Limit, Searcher
from tdleaf.system.processes import usable_cores


@dataclasses.dataclass(frozen=True)
class Tuned(PlayerSpec):
    changes: dict[str, Any] = dataclasses.field(default_factory=dict)

    def searcher(self, megabytes: float = 16) -> Searcher:
        return ChessSearcher(self.network("search"), megabytes, tuning=Tuning(**self.changes))


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("changes", nargs="+")
    flags.add_argument("--player", default="default")
    flags.add_argument("--nodes", type=int, default=3000)
    flags.add_argument("--games", type=int, default=2000, help="at most")
    flags.add_argument("--sprt", default="0,20")
    options = flags.parse_args()
    present, sprt = find_player(options.player, options.runs_dir), Sprt.parse(options.sprt)
    for text in options.changes:
        changes = {name: int(value) for name, value in (each.split("=") for each in text.split(","))}
        match = Match(
            [Tuned(text, "chess", present.weights, None, changes), present], Limit(options.nodes), decisive=1000
        )
        score = Score()
        for pair in play_pairs(match, options.games // 2, usable_cores()):
            score.add(pair)
            if sprt.verdict(score.pairs):
                break
        print(text, score.summary(), sprt.verdict(score.pairs), flush=True)


if __name__ == "__main__":
    main()
