import dataclasses
import re

import numpy as np
import pytest
from support import random_weights

from tdleaf.agents.networks import material_weights
from tdleaf.matches.players import bundled
from tdleaf.nn.weights_file import encode_weights
from tdleaf.ratings import health, population, verdict
from tdleaf.ratings import keeper as rating_keeper
from tdleaf.ratings.jobs import RatingJob, RatingResult, RatingRunner
from tdleaf.ratings.keeper import RatingKeeper
from tdleaf.ratings.ratings import Ratings, landmark_to_meet, landmarks
from tdleaf.ratings.snapshots import Rated, Snapshot
from tdleaf.runs.folder import RunFolder

WINS, EVEN, LOSSES = [0, 0, 5, 15, 30], [5, 10, 20, 10, 5], [30, 15, 5, 0, 0]
ANY = Snapshot(network="a", update=2)


@pytest.fixture
def keeper(tmp_path):
    return RatingKeeper(tmp_path, Ratings(), "r")


@pytest.fixture
def chess_keeper(tmp_path):
    return RatingKeeper(tmp_path, Ratings(anchor="reference"), "r")


def stored(folder):
    return RunFolder(folder).read_json("ratings.json", Ratings)


def rate(keeper, network, update, pairs, **figures):
    job = keeper.new_job(Snapshot(network=network, update=update), random_weights(1, seed=update), 0)
    result = RatingResult(seed=job.seed, snapshot=dataclasses.replace(job.snapshot, **figures), pairs=pairs)
    assert keeper.file(result)
    assert not keeper.file(result)
    return job


def test_the_best_is_kept_apart_while_later_ones_fall_and_are_thinned(keeper, tmp_path):
    rate(keeper, "main", 1000, {"material": EVEN})
    job = rate(keeper, "main", 1001, {"main@1000": WINS})
    assert set(job.rivals) == {"main@1000"}
    assert keeper.troubles("main@1001") == {}
    for update in range(1002, 1010):
        rate(keeper, "main", update, {"main@1001": LOSSES})
    assert stored(tmp_path).best == {"main": "main@1001"}
    assert [path.read_bytes() for path in (tmp_path / "best").iterdir()] == [job.weights]
    assert len(list((tmp_path / "snapshots").iterdir())) == 4
    assert re.search("has fallen .* --roll_back 900,", keeper.troubles("main@1009", [0, 900, 1005])["fall"])


def test_the_verdict_claims_only_what_its_interval_shows():
    default = landmarks("reference")["default"]
    ends = {"rating": default + 5, "rating_low": default - 20, "rating_high": default + 30}
    rated = Rated(**ends, elo=900, elo_low=800, elo_high=999, gain=-262, gain_low=-500, gain_high=-24)
    assert "weaker" not in " ".join(verdict.gain_lines(rated))
    standing = " ".join(verdict.standing_lines(rated, "chess"))
    assert "above default" not in standing and "do not tell it apart from default" in standing


def test_games_against_any_landmark_or_snapshot_give_a_rating_on_the_one_scale(chess_keeper):
    known = landmarks("reference")
    for update, rival in enumerate(["material", "main@1", "reference/250", "reference"], 1):
        rate(chess_keeper, "main", update, {rival: EVEN})
    fitted = [chess_keeper.ratings.fitted(f"main@{update}") for update in (1, 2, 3, 4)]
    expected = [known["material"], known["material"], known["reference/250"], 0]
    assert [each.rating for each in fitted] == pytest.approx(expected, abs=3)
    assert fitted[3].elo == pytest.approx(-known["material"], abs=3)
    assert fitted[2].estimate().margin > fitted[3].estimate().margin  # the landmark's own error is added


def test_a_sweep_gives_a_bound(keeper):
    rate(keeper, "main", 1, {"material": [0, 0, 0, 0, 20]})
    assert keeper.ratings.current["main"].rating_text("material").startswith("at least +")


def test_gains_count_from_the_first_network_and_from_the_last_resume(keeper, tmp_path):
    keeper.add_baseline(Snapshot(network="main", update=0), random_weights(1))
    assert set(rate(keeper, "main", 10, {"main@0": WINS, "material": WINS}).rivals) == {"main@0"}
    keeper.add_baseline(Snapshot(network="main", update=11), random_weights(1))
    for update in range(12, 18):
        job = rate(keeper, "main", update, {"main@11": EVEN, "main@10": EVEN})
    now = keeper.ratings.current["main"]
    assert "main@11" in job.rivals
    assert (now.gain, now.resumed_gain) == (pytest.approx(338, abs=5), pytest.approx(0, abs=1))
    since_start, since_resume = verdict.gain_lines(now)
    assert "has become stronger" in since_start and "do not show a change" in since_resume


def test_odds_are_given_only_while_the_gap_is_large():
    met = [landmark_to_meet("reference", rating) for rating in (-500, -150, 150, 2000)]
    assert met == ["reference/250", "reference", "reference", "reference/4000"]


def test_a_damaged_snapshot_stops_no_rating(keeper, tmp_path, caplog):
    rate(keeper, "main", 10, {"material": WINS})
    for path in tmp_path.glob("*/main-10.safetensors"):
        path.write_bytes(b"cut")
    assert rate(keeper, "main", 20, {"material": WINS}).rivals == {}
    assert keeper.ratings.best == {"main": "main@20"}
    assert "r@10 is damaged" in caplog.text


def test_a_rollback_drops_the_ratings_of_lost_updates_but_no_weights(keeper, tmp_path):
    rate(keeper, "main", 10, {"material": WINS})
    lost = rate(keeper, "main", 20, {"main@10": WINS})
    assert keeper.forget_after({"main": 15})
    ratings = stored(tmp_path)
    assert (list(ratings.snapshots), ratings.best) == (["main@10"], {"main": "main@10"})
    assert lost.weights in [path.read_bytes() for path in tmp_path.glob("*/*.lost")]


def test_the_ratings_of_a_long_run_stay_bounded_and_on_their_scale(keeper, tmp_path, monkeypatch):
    monkeypatch.setattr(rating_keeper, "_MAX_SNAPSHOTS", 25)
    rate(keeper, "main", 1, {"material": EVEN})
    for update in range(2, 80):
        rate(keeper, "main", update, {f"main@{update - 1}": [5, 9, 20, 11, 5]})
    ratings = keeper.ratings
    assert len(ratings.snapshots) == 25 and len(ratings.results) + len(ratings.estimates) < 75
    assert ratings.fitted("main@79").elo == pytest.approx(78 * 6.95, rel=0.05)
    assert len(list((tmp_path / "snapshots").iterdir())) < 16


def test_a_job_plays_its_rivals_and_the_nearest_landmark():
    rivals, weights = {"a@1": encode_weights(material_weights("chess"))}, encode_weights(bundled("reference").weights)
    polls = iter([False, True])
    job = RatingJob(seed=0, snapshot=ANY, weights=weights, rivals=rivals, seconds=99)
    pairs = RatingRunner("chess").run(job, hurry=lambda: next(polls)).pairs
    assert pairs == {"reference": [0, 0, 1, 0, 0], "a@1": [0, 0, 0, 0, 1]}  # the first is the same player twice


@pytest.mark.parametrize(
    ("bias", "scale", "expected"), [(0.3, 1, set()), (-9, 1, {"dead"}), (9, 1, {"saturated"}), (0.3, 0, {"collapse"})]
)
def test_symptoms(bias, scale, expected):
    weights = random_weights()
    weights.tensors["hidden_bias"][:] = bias
    for name in ("output", "output_bias", "pattern", "linear"):
        weights.tensors[name] *= scale
    assert set(health.symptoms(health.examined(ANY, weights, "chess"))) == expected


def test_the_true_error_of_a_network_that_says_zero():
    values = np.array(list(health.solve(health.load_game("tictactoe")).values()))
    found = health.examined(ANY, material_weights("tictactoe"), "tictactoe")
    assert found.true_error == pytest.approx(np.mean(values**2) ** 0.5, abs=1e-4)


@pytest.mark.parametrize(("dead_share", "model"), [(0, "strong"), (1, "close")])
def test_only_a_clearly_weaker_network_with_a_current_rating_copies_a_healthy_one(keeper, dead_share, model):
    rate(keeper, "strong", 5, {"material": WINS}, dead_share=dead_share)
    rate(keeper, "close", 5, {"material": [0, 1, 5, 15, 29]})
    rate(keeper, "weak", 5, {"material": LOSSES})
    copies = dict.fromkeys(keeper.ratings.best, 0)
    assert [population.model_for(network, keeper.ratings, copies) for network in copies] == [None, None, model]
    assert population.model_for("weak", keeper.ratings, copies | {"weak": 1}) is None


def test_a_fork_of_the_bundled_network_begins_at_its_rating(chess_keeper):
    chess_keeper.add_baseline(Snapshot(network="main", update=0), bundled("default").weights)
    assert chess_keeper.ratings.scale.rating("main@0").elo == pytest.approx(landmarks("reference")["default"], abs=1)
    assert [each.second for each in chess_keeper.ratings.estimates] == ["reference"]  # which no release changes
