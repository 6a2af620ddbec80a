import numpy as np
import pytest

from tdleaf.study.results import arm_ratings, can_be_told_apart, t_95


def test_students_t():
    assert [t_95(each) for each in (2, 11, 20, 120)] == pytest.approx([4.303, 2.201, 2.086, 1.980], abs=0.003)


def test_intervals_cover_the_truth_although_seeds_differ_far_more_than_games():
    generator, covered, told_apart = np.random.default_rng(0), [], []
    for _ in range(2000):
        elos = generator.normal(0, 50, (2, 3))
        first, second = arm_ratings(elos - elos.mean(), game_margins=[5, 5])
        covered.append(first.elo_low < 0 < first.elo_high)
        told_apart.append(can_be_told_apart(first, second))
    assert np.mean(covered) > 0.95
    assert np.mean(told_apart) < 0.05


def test_a_clear_gap_shows_and_seeds_that_happen_to_agree_leave_the_games_margin():
    first, second = arm_ratings([[100, 100, 100], [-90, -100, -110]], game_margins=[40, 40])
    assert (first.elo_low, first.elo_high, second.elo) == (60, 140, -100)
    assert can_be_told_apart(first, second)
