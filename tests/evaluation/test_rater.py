import dataclasses
import re

import numpy as np
import pytest
from support import random_weights

from tdleaf.agents.schedule import material_weights
from tdleaf.cluster.control.run_log import RunLog
from tdleaf.config.settings import Config
from tdleaf.evaluation import health
from tdleaf.evaluation import population as tuning
from tdleaf.evaluation.rater import Rater
from tdleaf.evaluation.rating_jobs import RatingJob, RatingRunner

HEALTHY = {"value_spread": 0.5, "dead_share": 0, "saturated_share": 0}
WINS, EVEN, LOSSES = [0, 0, 5, 15, 30], [5, 10, 20, 10, 5], [30, 15, 5, 0, 0]


def rate(rater, network, update, pairs, copies=0):
    trial = rater.new_trial(
        network, random_weights(4, seed=update), {"updates": update, "cpu_us": 1, "positions": 1, "copies": copies}, 0
    )
    result = {"seed": trial.seed, "subject": trial.subject, "snapshot": trial.snapshot | HEALTHY, "pairs": pairs}
    assert rater.file(result)
    assert not rater.file(result)
    return trial


def test_the_best_is_kept_apart_while_later_ones_fall_and_are_thinned(tmp_path):
    rater = Rater(tmp_path)
    rate(rater, "main", 1000, {"material": EVEN})
    trial = rate(rater, "main", 1001, {"main@1000": WINS})
    assert set(trial.networks) == {"main@1000", "main@1001"}
    assert rater.troubles("main@1001") == {}
    for update in range(1002, 1010):
        rate(rater, "main", update, {"main@1001": LOSSES})
    assert Rater(tmp_path).ratings.best == {"main": "main@1001"}
    assert [path.read_bytes() for path in (tmp_path / "best").iterdir()] == [trial.networks["main@1001"]]
    assert len(list((tmp_path / "snapshots").iterdir())) == 4
    assert "fallen" in rater.troubles("main@1009")["fall"]


def test_the_gain_since_half_the_age_shows_while_a_slip_against_material_lowers_the_scale(tmp_path, caplog):
    rater, journal = Rater(tmp_path), RunLog(tmp_path)
    rate(rater, "main", 1000, {"material": [0, 0, 0, 0, 50]})
    before = rater.ratings.describe("main@1000")["elo"]
    trial = rater.new_trial("main", random_weights(), {"updates": 2000, "cpu_us": 0, "positions": 0, "copies": 0}, 1)
    pairs = {"main@1000": [100, 0, 200, 0, 200], "material": [0, 0, 3, 0, 47]}  # 60% is 70 Elo
    with caplog.at_level("INFO", "tdleaf"):
        journal.rating(rater, {"seed": 1, "subject": "main@2000", "snapshot": trial.snapshot | HEALTHY, "pairs": pairs})
    assert rater.ratings.describe("main@2000")["elo"] < before
    gain, low, high = map(int, re.search(r"material, (\S+) \[(\S+), (\S+)\] over main@1000", caplog.text).groups())
    assert 30 < low < gain < high < 100
    assert rater.ratings.half_as_old("main@1000") is None


def test_a_trial_plays_frozen_rivals_and_the_baselines():
    networks = {"a@2": material_weights("chess").to_bytes(), "a@1": random_weights().to_bytes()}
    result = RatingRunner("chess").run(RatingJob.decode(RatingJob(0, "a@2", {}, 0, networks).encode().encode()))
    assert {name: sum(pairs) for name, pairs in result["pairs"].items()} == {"a@1": 1, "material": 1, "random": 1}
    assert result["pairs"]["material"] == [0, 0, 1, 0, 0]  # the same player twice


@pytest.mark.parametrize(
    ("bias", "scale", "expected"), [(0.3, 1, set()), (-9, 1, {"dead"}), (9, 1, {"saturated"}), (0.3, 0, {"collapse"})]
)
def test_symptoms(bias, scale, expected):
    tensors = (weights := random_weights()).tensors
    changed = {name: scale * tensors[name] for name in ("output", "output_bias", "pattern", "linear")} | {
        "hidden_bias": np.full(48, bias)
    }
    assert (
        set(health.symptoms(health.examine(dataclasses.replace(weights, tensors=tensors | changed), "chess")))
        == expected
    )


def test_the_true_error_of_a_network_that_says_zero():
    values = np.array(list(health.solve(health.load_game("tictactoe")).values()))
    assert health.examine(material_weights("tictactoe"), "tictactoe")["true_error"] == pytest.approx(
        np.mean(values**2) ** 0.5, abs=1e-4
    )


def test_only_a_clearly_weaker_network_with_a_current_rating_copies(tmp_path):
    rater = Rater(tmp_path)
    for network, pairs in (("strong", WINS), ("close", [0, 1, 5, 15, 29]), ("weak", LOSSES)):
        rate(rater, network, 5, {"material": pairs})
    copies = dict.fromkeys(rater.ratings.best, 0)
    assert [tuning.model_for(network, rater.ratings, copies) for network in copies] == [None, None, "strong"]
    assert tuning.model_for("weak", rater.ratings, copies | {"weak": 1}) is None
    rater.ratings.snapshots["strong@5"]["dead_share"] = 1
    assert tuning.model_for("weak", rater.ratings, copies) == "close"


def test_perturbed_settings_are_near_and_valid():
    config = Config(learning_rate=1e-3, td_lambda=0.8, nodes=100)
    tried = [config.changed(tuning.perturbed(config, 0, np.random.default_rng(seed))) for seed in range(20)]
    assert {each.nodes for each in tried} == {77, 130}
    assert {each.td_lambda for each in tried} == {0.74, 0.8462}
    assert {round(each.learning_rate, 5) for each in tried} == {0.00067, 0.0015}
