"""GPU workers with a real ps. Their kernels run on an emulated card."""

import dataclasses
import tomllib

import pytest
import yaml
from emulated_card import INFO
from support import ROOT, TOKEN, eventually, free_port, newest, records, updates_seen
from warm import Warm

from tdleaf.agents import schedule
from tdleaf.config.settings import Config
from tdleaf.errors import InputError
from tdleaf.gpu.requirements import check_card, check_settings

WITH_CARDS = Warm([ROOT / "tests" / "emulated_card.py"])
TINY_ON_CARDS = [
    "--hidden",
    64,
    "--king_buckets",
    2,
    "--nodes",
    1,
    "--max_plies",
    8,
    "--batch_size",
    256,
    "--testers",
    0,
]


def test_a_card_trains_with_a_cpu_worker_and_a_lost_card_loses_nothing(start, run, tmp_path):
    env = {"TDLEAF_TEST_UNPLUG": str(tmp_path / "unplugged")}
    training = start("train", "r", "--gpus", 1, "--workers", 1, *TINY_ON_CARDS, command=WITH_CARDS, env=env)
    training.says("agrees with the CPU")

    def received_and_own():
        last = [{}, *records(tmp_path / "log" / "r", "progress")][-1]
        return (last["queue"]["received"], last["episodes"] - last["queue"]["received"]) if "queue" in last else (0, 0)

    eventually(lambda: received_and_own()[0])
    training.child("worker 0").suspend()  # it is far faster than an emulated card
    eventually(lambda: received_and_own()[1], seconds=200)
    seen = updates_seen(tmp_path / "log" / "r")
    assert not [child for child in training.family() if "trainer" in " ".join(child.cmdline())]
    (tmp_path / "unplugged").touch()
    assert "Card 0 has failed" in training.finish(1).err
    total = newest(tmp_path).state.total
    assert total.updates >= seen and total.episodes > total.episodes_received > 0
    assert total.refused_stale == total.refused_not_finite == 0
    assert "GPU-hours" in run("status", "r").out

    run("train", "r", "--positions", 3000, "--workers", 1, "--testers", 0)  # without a card, a trainer stands in
    assert newest(tmp_path).state.total.updates > total.updates


def test_two_cards_join_a_chief_and_learn_from_their_own_games(start, run, tmp_path):
    address, env = f"127.0.0.1:{free_port()}", {"TDLEAF_TOKEN": TOKEN}
    chief = start("chief", "r", "--listen", address, "--mode", "gpu", "--workers", 0, *TINY_ON_CARDS, env=env)
    assert "has 2 cards" in run("worker", address, "--gpus", 3, command=WITH_CARDS, env=env, status=2).err
    worker = start("worker", address, "--gpus", 2, "--workers", 0, command=WITH_CARDS, env=env)
    worker.says("agrees with the CPU", times=2)
    eventually(lambda: updates_seen(tmp_path / "log" / "r") > 4)
    chief.popen.terminate()
    chief.finish(), worker.finish()
    assert "GPU worker" in chief.err and newest(tmp_path).state.total.episodes_queued == 0
    assert run("match", "r", "random", "--games", 4, "--nodes", 300, "--json").json["wins"] == 4


def test_without_a_driver_nothing_is_stored(run, tmp_path):
    env = {"CUDA_VISIBLE_DEVICES": ""}
    assert "Install NVIDIA's driver" in run("train", "r", "--gpus", 1, env=env, status=2).err
    assert "only with rule" in run("train", "r", "--gpus", 1, "--rule", "td", command=WITH_CARDS, status=2).err
    assert not (tmp_path / "log" / "r").exists()


def test_doctor_says_how_to_use_an_idle_card(run):
    assert (
        "card 0 is an emulated card, with 6.0 GB free; to train on it, add --gpus 1"
        in run("doctor", command=WITH_CARDS).out
    )


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"rule": "tree_strap"}, "rule = 'td_leaf'"),
        ({"networks": [{"rule": "td"}]}, "rule = 'td_leaf'"),
        ({"architecture": "attack-states"}, "architecture = 'nnue'"),
        ({"game": "connect4"}, "game = 'chess'"),
        ({"population": 2}, "population = 1"),
        ({"depth": 3}, "not to a depth"),
        ({"hidden": 100}, "a multiple of 64"),
        ({"max_plies": 5000}, "max_plies"),
        ({"mode": "replay"}, "--mode gpu"),
    ],
)
def test_a_setting_that_a_card_cannot_honour_is_named(settings, named):
    check_settings(schedule.for_new_run(Config(mode="gpu")))
    with pytest.raises(InputError, match=named):
        check_settings(schedule.for_new_run(Config(**{"mode": "gpu"} | settings)))


@pytest.mark.parametrize(
    ("lacking", "named"), [({"capability": (6, 1)}, "6.1"), ({"free_bytes": 1 << 30}, "1.0 GB free")]
)
def test_a_card_that_is_too_old_or_too_full_is_refused(lacking, named):
    with pytest.raises(InputError, match=named):
        check_card(dataclasses.replace(INFO, **lacking))


def test_deploy_asks_for_cards(run):
    script = run("deploy", "slurm", "r", "--gpus", 2, "--cores", 8).out
    assert "#SBATCH --gres=gpu:2\n" in script and "--workers 5 --gpus=2" in script
    objects = {
        each["metadata"]["name"]: each for each in yaml.safe_load_all(run("deploy", "kubernetes", "r", "--gpus", 2).out)
    }
    (worker,) = objects["tdleaf-r-worker"]["spec"]["template"]["spec"]["containers"]
    assert worker["resources"]["limits"]["nvidia.com/gpu"] == "2" and "--gpus=2" in worker["args"]
    settings = tomllib.loads(objects["tdleaf-r-settings"]["data"]["settings.toml"])
    assert settings["mode"] == "gpu" and "gpus" not in settings
