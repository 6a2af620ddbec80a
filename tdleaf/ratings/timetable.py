"""When each network is due for a rating, and how long that may take."""

import math
from collections.abc import Iterable

_RATINGS_PER_BUDGET = 6
_GAP_SHARE_OF_AGE = 1 / 2
_MIN_GAP_SECONDS, _MAX_GAP_SECONDS = 4, 1800
_MIN_JOB_SECONDS, _MAX_JOB_SECONDS = 1.5, 120  # fewer games would leave a young run without a curve
_LAST_JOBS_SHARE, _MAX_LAST_JOBS_SECONDS = 0.05, 40
_OWN_MACHINE_DUTY = 0.8
_GRACE_SECONDS = 30


def gap_seconds(age_seconds: float, budget_seconds: float = math.inf) -> float:
    """Between two ratings of a network. A young run changes fast, so its ratings are quick and close together."""
    gap = max(age_seconds * _GAP_SHARE_OF_AGE, _MIN_GAP_SECONDS)
    return min(gap, max(budget_seconds / _RATINGS_PER_BUDGET, _MIN_GAP_SECONDS), _MAX_GAP_SECONDS)


def job_seconds(gap: float, duty: float | None, networks: int) -> float:
    """`duty` is the share of a core that the tester may use, or None if it has come from another command."""
    seconds = gap * (_OWN_MACHINE_DUTY if duty is None else duty)
    return min(max(seconds, _MIN_JOB_SECONDS) / networks, _MAX_JOB_SECONDS)


def last_job_seconds(elapsed_seconds: float, networks: int) -> float:
    return max(min(elapsed_seconds * _LAST_JOBS_SHARE, _MAX_LAST_JOBS_SECONDS), _MIN_JOB_SECONDS) / networks


class Timetable:
    """Times are seconds since `began_at`'s clock started."""

    def __init__(self, began_at: float = 0) -> None:
        self._began_at = began_at
        self._set_at: dict[str, float] = {}
        self._expected_until: dict[str, float] = {}

    def due(self, networks: Iterable[str], now: float, gap: float) -> list[str]:
        """Those that have no job under way and have waited for `gap`, the longest wait first."""
        last = {network: self._set_at.get(network, self._began_at) for network in networks}
        free = [network for network in last if self._expected_until.get(network, now) <= now]
        return sorted((network for network in free if now - last[network] >= gap), key=last.__getitem__)

    def begin(self, network: str, now: float, seconds: float) -> None:
        """If no result comes in time, the tester is taken for dead and the network is free again."""
        self._set_at[network] = now
        self._expected_until[network] = now + 2 * seconds + _GRACE_SECONDS

    def end(self, network: str) -> None:
        self._expected_until.pop(network, None)
