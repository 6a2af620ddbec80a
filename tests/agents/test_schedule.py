import dataclasses
import math

import numpy as np
import pytest
from support import ARCHITECTURES

from tdleaf.agents import schedule
from tdleaf.agents.networks import parameters_of
from tdleaf.agents.optimiser import beta_2
from tdleaf.config.settings import Config, Launch
from tdleaf.envs.defaults import Curve
from tdleaf.ratings.population import perturbed
from tdleaf.runs.forks import find_origin, fork_config

CONFIG = schedule.for_new_run(Config())
AGES = [0, 10**5, 10**6, 10**7, 10**8, 10**9, 10**12]


def stage(config=CONFIG, **fields):
    return schedule.Stage(config=schedule.scheduled(config, 0), **fields)


def test_a_curve_is_straight_on_log_scales_and_level_beyond_its_ends():
    curve = Curve({100: 1, 10_000: 100})
    assert [curve.at(positions) for positions in (0, 100, 1000, 10**9)] == pytest.approx([1, 1, 10, 100])


@pytest.mark.parametrize("given", [{}, {"architecture": "nnue"}, {"mode": "gpu"}], ids=str)
def test_an_older_run_searches_deeper_and_learns_more_slowly(given):
    config = schedule.for_new_run(Config(**given))
    nodes = [schedule.scheduled(config, age).nodes for age in AGES]
    rates = [stage(config, positions=age, optimiser_steps=1000).learning_rate for age in AGES]
    for rising in (nodes, rates[::-1]):
        assert rising == sorted(rising)
        assert 0 < rising[0] < rising[-1]


def test_a_fork_of_the_bundled_network_goes_on_with_its_last_stage():
    origin = find_origin("default", "", None)
    age = origin.parent.positions
    config = schedule.scheduled(fork_config(origin, {}), age)
    assert (config.nodes, config.td_lambda, config.samples_per_position) == (408, 0.9, 4)
    rate = schedule.Stage(config=config, positions=age, optimiser_steps=1000).learning_rate
    assert (rate, config.weight_decay) == pytest.approx((8.85e-5, 0.1), rel=0.01)


@pytest.mark.parametrize("age", [4.2e8, 4.25e8, 6e8, 1e10])
def test_a_card_follows_the_later_stages_of_a_plain_network(age):
    def settings(**given):
        config = schedule.scheduled(schedule.for_new_run(Config(**given)), age)
        rate = schedule.Stage(config=config, positions=age, optimiser_steps=1000).learning_rate
        return config.nodes, config.td_lambda, config.samples_per_position, config.weight_decay, rate

    assert settings(mode="gpu") == pytest.approx(settings(architecture="nnue"))


def test_what_the_user_gives_holds_at_any_age():
    given = {"hidden": 32, "nodes": 99, "td_lambda": 0.5, "samples_per_position": 2.0, "batch_size": 64}
    for age in AGES:
        config = schedule.scheduled(schedule.for_new_run(Config(**given), age), age)
        assert {name: getattr(config, name) for name in given} == given


@pytest.mark.parametrize(
    ("given", "architectures"),
    [(None, ["two-view-screlu", "nnue"]), *((name, [name] * 2) for name in ARCHITECTURES)],
)
def test_a_longer_plan_gets_a_larger_network_of_the_architecture_that_was_asked_for(given, architectures):
    configs = [schedule.for_new_run(Config(architecture=given), planned) for planned in (10**8, 10**9)]
    assert [each.architecture for each in configs] == architectures
    assert [each.hidden for each in configs] == [128, 512]


def test_a_run_without_a_limit_has_the_settings_of_a_fork_of_the_bundled_network():
    new = schedule.for_new_run(Config(), Launch(minutes=math.inf, workers=1).planned_positions())
    fork = fork_config(find_origin("default", "", None), {})
    assert parameters_of(new) == parameters_of(fork)
    assert new == dataclasses.replace(fork, king_buckets=None, king_layout="")


def test_a_cold_optimiser_starts_gently_and_a_mean_of_gradients_steps_further():
    rates = [stage(optimiser_steps=steps).learning_rate / CONFIG.learning_rate for steps in (0, 24, 49, 10**6)]
    assert rates == pytest.approx([0.02, 0.5, 1, 1])
    boosts = [
        stage(optimiser_steps=99, gradients_per_update=growth).learning_rate / CONFIG.learning_rate
        for growth in (4, 100)
    ]
    assert boosts == pytest.approx([2, 6])


@pytest.mark.parametrize(
    ("positions", "learners", "share"),
    [(0, 2, 50_000), (8 * 10**6, 2, 500_000), (10**9, 2, 4 * 10**6), (0, 70, 5120)],
)
def test_the_buffer_grows_with_the_run(positions, learners, share):
    assert stage(positions=positions, share=1 / learners).buffer_size == share


def test_the_average_reaches_back_over_a_share_of_the_run():
    config = schedule.scheduled(CONFIG.changed({"samples_per_position": 4, "batch_size": 1000}), 0)
    assert [1 / stage(config, positions=age).ema_step for age in (0, 400_000)] == pytest.approx([1, 101])
    assert 1 / stage(config.changed({"average_updates": 7}), positions=10**9).ema_step == pytest.approx(7)


def test_a_copy_is_perturbed_and_still_follows_the_node_schedule():
    given = CONFIG.changed({"learning_rate": 1e-3, "td_lambda": 0.8})
    tried = [perturbed(given, 0, schedule.Tuned(), np.random.default_rng(seed)) for seed in range(20)]
    assert {each.td_lambda for each in tried} == {0.74, 0.8462}
    assert {round(each.learning_rate, 5) for each in tried} == {0.00067, 0.0015}
    for age in (0, 10**9):
        factors = {schedule.scheduled(given, age, each).nodes / schedule.scheduled(given, age).nodes for each in tried}
        assert sorted(factors) == pytest.approx([1 / 1.3, 1.3], rel=0.02)


def test_adams_memory_and_the_weight_decay_follow_the_data_and_not_the_updates():
    assert [1 / (1 - beta_2(steps)) for steps in (1, 4, 100, 3200, 10**6)] == pytest.approx([1, 4, 10, 100, 1000])
    stages = [stage(optimiser_steps=99, gradients_per_update=count) for count in (1, 2, 4)]
    per_gradient = [each.learning_rate * each.weight_decay / each.gradients_per_update for each in stages]
    assert per_gradient == pytest.approx([per_gradient[0]] * 3)
