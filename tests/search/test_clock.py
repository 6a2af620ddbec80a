import pytest

from tdleaf.search.clock import Budget, TimeControl, time_budget
from tdleaf.search.searcher import Clock, Limit


def budget(remaining_ms, increment_ms=0, moves_to_go=None):
    return time_budget(Limit(clock=Clock(remaining_ms, remaining_ms, increment_ms, moves_to_go)))


def test_a_long_game_on_a_busy_machine_is_not_lost_on_time():
    """Every move takes all that it may and arrives 25 ms late, and one in twenty arrives 250 ms late."""
    left = 5000
    for move in range(1, 300):
        left -= 1000 * budget(left, 50).hard_seconds + (25 if move % 20 else 250)
        assert left > 0
        left += 50


@pytest.mark.parametrize("remaining_ms", [1, 50, 300, 5000, 3_600_000])
@pytest.mark.parametrize(("increment_ms", "moves_to_go"), [(0, None), (10_000, None), (0, 1), (0, 40)])
def test_a_move_never_gets_the_whole_clock(remaining_ms, increment_ms, moves_to_go):
    found = budget(remaining_ms, increment_ms, moves_to_go)
    assert 0 <= found.soft_seconds <= found.hard_seconds <= 0.8 * remaining_ms / 1000
    assert found.soft_seconds > 0 or remaining_ms < 100


@pytest.mark.parametrize(("remaining_ms", "overhead_ms"), [(60, 30), (200, 100)])
def test_an_increment_is_used_on_a_low_clock(remaining_ms, overhead_ms):
    clock = Clock(remaining_ms, remaining_ms, increment_ms=1000)
    assert 0.01 < time_budget(Limit(clock=clock), overhead_ms).hard_seconds < (remaining_ms - overhead_ms) / 1000


@pytest.mark.parametrize(
    ("text", "expected"),
    [("40/1:30+1", (90, 1, 40)), ("10+0.1", (10, 0.1, None)), ("40/60", (60, 0, 40)), ("2:00", (120, 0, None))],
)
def test_clocks_as_cutechess_writes_them(text, expected):
    assert TimeControl.parse(text) == TimeControl(*expected)


def soft_limit(best_move_share=0.5, stable_iterations=3, pawns_lost=0.1):
    """The first time at which no new iteration starts."""
    times = (step / 100 for step in range(400))
    return next(at for at in times if Budget(1, 4).is_spent(at, best_move_share, stable_iterations, pawns_lost))


def test_a_move_gets_more_time_when_it_is_contested_has_changed_or_is_getting_worse():
    assert soft_limit(best_move_share=0.1) > soft_limit() > soft_limit(best_move_share=0.95)
    assert soft_limit(stable_iterations=0) > soft_limit() > soft_limit(stable_iterations=6)
    assert soft_limit(pawns_lost=0.3) > soft_limit() > soft_limit(pawns_lost=-0.3)
