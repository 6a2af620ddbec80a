import math

import numpy as np
import pytest

from tdleaf.matches.elo import Sprt, elo_interval, elo_of, moments, score_of
from tdleaf.ratings.bradley_terry import EloScale, Result


def chances(elo, draws=0.4, bias=150):
    """Of a pair's five scores, when its opening favours one colour. Then the true Elo."""
    games = []
    for score in (score_of(elo + bias), score_of(elo - bias)):
        drawn = 4 * draws * score * (1 - score)
        games.append([1 - score - drawn / 2, drawn, score - drawn / 2])
    pair = np.convolve(*games)
    return pair, elo_of(moments(pair)[0])


@pytest.mark.parametrize(("elo", "pairs"), [(0, 10), (0, 200), (100, 50), (400, 100)])
def test_the_interval_covers_the_truth(elo, pairs):
    pair, truth = chances(elo)
    intervals = [elo_interval(list(counts)) for counts in np.random.default_rng(0).multinomial(pairs, pair, 2000)]
    coverage = np.mean([low <= truth <= high for _, low, high in intervals])
    assert 0.935 < coverage < (0.975 if pairs >= 50 else 1)


@pytest.mark.parametrize(("elo", "wrong"), [(0, "H1"), (60, "H0")])
def test_the_sprt_errs_about_one_time_in_twenty(elo, wrong):
    sprt, generator, verdicts = Sprt(0, chances(60)[1]), np.random.default_rng(0), []
    for _ in range(500):
        pairs = [0] * 5
        for score in generator.choice(5, 2000, p=chances(elo)[0]):
            pairs[score] += 1
            if verdict := sprt.verdict(pairs):
                verdicts.append(verdict)
                break
    assert len(verdicts) == 500
    assert 0.01 < verdicts.count(wrong) / 500 < 0.07


@pytest.mark.parametrize("pairs", [[0, 0, 0, 0, 1], [0, 0, 0, 0, 100], [50, 0, 0, 0, 0], [0, 0, 9, 0, 0]])
def test_a_sweep_has_finite_bounds(pairs):
    elo, low, high = elo_interval(pairs)
    assert -math.inf < low < elo < high < math.inf


def test_the_scale_keeps_its_meaning_past_a_sweep_of_material():
    truth, generator, covered = (
        {"material": 0} | {f"n{step}": 200 * step for step in range(1, 8)},
        np.random.default_rng(0),
        [],
    )
    names = list(truth)
    for _ in range(200):
        meetings = [
            (name, rival)
            for at, name in enumerate(names[1:], 1)
            for rival in {names[at - 1], names[at // 2], "material"}
        ]
        results = [
            Result(name, rival, generator.multinomial(30, chances(truth[name] - truth[rival], bias=0)[0]).tolist())
            for name, rival in sorted(meetings)
        ]
        top = EloScale(results, {"material": 0}).rating("n7")
        covered.append(abs(top.elo - 1400) < top.margin < 200)
    assert 0.9 < np.mean(covered) < 0.995
