"""Matches among many players, on all cores."""

import collections
import functools
from collections.abc import Generator, Sequence

from tdleaf.matches.match import Match, PairPlayer
from tdleaf.matches.pool import in_order
from tdleaf.matches.score import Pair

_OPEN_MATCHES = 3  # in each process; each holds two tables, or two outside engines
_PAIRS_AT_A_TIME = 10


class _TournamentPlayer:
    def __init__(self, matches: Sequence[Match]) -> None:
        self._matches = matches
        self._open: collections.OrderedDict[int, PairPlayer] = collections.OrderedDict()

    def work(self, task: tuple[int, int]) -> tuple[int, Pair]:
        index, number = task
        if index not in self._open:
            if len(self._open) >= _OPEN_MATCHES:
                self._open.popitem(last=False)[1].close()
            self._open[index] = PairPlayer(self._matches[index])
        return index, self._open[index].work(number)

    def close(self) -> None:
        for player in self._open.values():
            player.close()


def play_matches(matches: Sequence[Match], pairs: int, processes: int) -> Generator[tuple[int, Pair], None, None]:
    """Each pair, with its match's index. The matches take turns, so that all have games if the user stops early."""
    matches[0].players[0].kind.prepare()
    tasks = (
        (index, number)
        for first in range(0, pairs, _PAIRS_AT_A_TIME)
        for index in range(len(matches))
        for number in range(first, min(first + _PAIRS_AT_A_TIME, pairs))
    )
    return in_order(functools.partial(_TournamentPlayer, matches), tasks, min(processes, pairs * len(matches)))
