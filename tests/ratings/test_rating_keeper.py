import dataclasses

import numpy as np
import pytest
from support import random_weights

from tdleaf.agents.networks import material_weights
from tdleaf.matches.players import bundled
from tdleaf.nn.weights_file import encode_weights
from tdleaf.ratings import health, population, rating_keeper, reference
from tdleaf.ratings.jobs import RatingJob, RatingResult, RatingRunner
from tdleaf.ratings.keeper import RatingKeeper
from tdleaf.ratings.snapshots import Snapshot
from tdleaf.runs.counters import Counters
from tdleaf.runs.folder import RunFolder

WINS, EVEN, LOSSES = [0, 0, 5, 15, 30], [5, 10, 20, 10, 5], [30, 15, 5, 0, 0]
ANY = Snapshot(network="a", update=2)


@pytest.fixture
def keeper(tmp_path):
    return RatingKeeper(RunFolder(tmp_path))


def rate(keeper, network, update, pairs, **figures):
    job = keeper.new_job(network, random_weights(1, seed=update), Counters(updates=update), 0)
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
    assert RatingKeeper(RunFolder(tmp_path)).ratings.best == {"main": "main@1001"}
    assert [path.read_bytes() for path in (tmp_path / "best").iterdir()] == [job.weights]
    assert len(list((tmp_path / "snapshots").iterdir())) == 4
    assert "fallen" in keeper.troubles("main@1009")["fall"]


def test_a_handful_of_games_gives_no_rating_and_later_games_move_no_earlier_one(keeper):
    rate(keeper, "main", 1, {"material": WINS}, reference_pairs={1000: [0, 0, 0, 0, 2]})
    rate(keeper, "main", 2, {"main@1": WINS}, reference_pairs={1000: EVEN})
    rate(keeper, "main", 3, {"material": LOSSES}, reference_pairs={250: EVEN})
    ratings = [keeper.ratings.fitted(f"main@{update}").rating for update in (1, 2, 3)]
    assert ratings == [None, pytest.approx(0, abs=1), pytest.approx(reference.ELO_BY_NODES[250], abs=1)]


def test_odds_are_given_only_while_the_gap_is_large():
    assert [reference.nodes_to_meet(rating) for rating in (-2000, -150, 150, 2000)] == [125, 1000, 1000, 4000]
    assert reference.rating_of({250: EVEN}).margin > reference.rating_of({1000: EVEN}).margin


def test_a_damaged_snapshot_stops_no_rating(keeper, tmp_path, caplog):
    rate(keeper, "main", 10, {"material": WINS})
    for path in tmp_path.glob("*/main-10.safetensors"):
        path.write_bytes(b"cut")
    assert rate(keeper, "main", 20, {"material": WINS}).rivals == {}
    assert keeper.ratings.best == {"main": "main@20"}
    assert "main@10 is damaged" in caplog.text


def test_a_rollback_drops_the_ratings_of_lost_updates_but_no_weights(keeper, tmp_path):
    rate(keeper, "main", 10, {"material": WINS})
    lost = rate(keeper, "main", 20, {"main@10": WINS})
    assert keeper.forget_after({"main": 15})
    ratings = RatingKeeper(RunFolder(tmp_path)).ratings
    assert (list(ratings.snapshots), ratings.best) == (["main@10"], {"main": "main@10"})
    assert lost.weights in [path.read_bytes() for path in tmp_path.glob("*/*.lost")]


def test_the_ratings_of_a_long_run_stay_bounded(keeper, tmp_path, monkeypatch):
    monkeypatch.setattr(rating_keeper, "_SNAPSHOTS_WITH_GAMES", 5)
    monkeypatch.setattr(rating_keeper, "_MAX_SNAPSHOTS", 25)
    rate(keeper, "main", 1, {"material": EVEN})
    for update in range(2, 80):
        rate(keeper, "main", update, {f"main@{update - 1}": [5, 9, 20, 11, 5]})
    ratings = keeper.ratings
    assert (len(ratings.snapshots), len(ratings.results)) == (25, 5)
    assert ratings.fitted("main@79").elo == pytest.approx(78 * 6.95, rel=0.05)
    assert len(list((tmp_path / "snapshots").iterdir())) < 16


def test_a_job_plays_frozen_rivals_the_baselines_and_reference():
    rivals = {"a@1": encode_weights(material_weights("chess"))}
    job = RatingJob(
        seed=0, snapshot=ANY, weights=encode_weights(bundled("reference").weights), rivals=rivals, seconds=0
    )
    result = RatingRunner("chess").run(job)
    assert result.pairs == {name: [0, 0, 0, 0, 1] for name in ("a@1", "material", "random")}
    assert result.snapshot.reference_pairs == {1000: [0, 0, 1, 0, 0]}  # the same player twice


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
