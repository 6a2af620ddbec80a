"""Replay mode, populations and other games."""

import pytest
from support import ROOT, SMALL, eventually, records, updates_seen

from tdleaf.nn.weights_file import decode_weights
from tdleaf.runs.checkpoints import newest_checkpoint
from tdleaf.runs.folder import RunFolder


def test_replay_holds_its_ratio_and_counts_every_episode(run):
    run("train", "r", *SMALL, "--mode", "replay", "--samples_per_position", 2, "--positions", 150_000, "--testers", 0)
    status = run("status", "r", "--json").json
    queue = status["queue"]
    assert queue["received"] == status["episodes"] and queue["dropped_old"] == queue["dropped_at_restart"] == 0
    assert 150_000 <= status["positions"] < 152_000  # the limit counts only what a trainer has learned from
    assert 1.9 < status["samples"] / status["positions"] < 2.05


@pytest.mark.parametrize(("given", "least", "most"), [((), 0.9, 2), (("--samples_per_position", 3), 2.7, 3.05)])
def test_a_slow_trainer_lowers_the_replay_ratio_unless_that_is_given(run, given, least, most):
    slow = ["--mode", "replay", "--hidden", 32, "--batch_size", 64, "--depth", 1, "--workers", 2, "--testers", 0]
    run("train", "r", *slow, *given, "--positions", 40_000)
    status = run("status", "r", "--json").json
    assert least < status["samples"] / status["positions"] < most


def test_replay_accounts_for_episodes_and_outlives_a_trainer(start, run, tmp_path):
    process = start(
        "train", "r", *SMALL, "--mode", "replay", "--trainers", 2, "--samples_per_position", 2, "--testers", 0
    )
    folder = tmp_path / "log" / "r"
    eventually(lambda: updates_seen(folder))
    trainers = [process.child(f"trainer {index}") for index in range(2)]
    for trainer in trainers:
        trainer.suspend()
    process.says("Waiting for a trainer")
    stalled = records(folder, "progress")[-1]
    for trainer in trainers:
        trainer.kill()
    eventually(lambda: updates_seen(folder) > stalled["updates"] + 150)
    process.popen.terminate()
    process.finish()
    status = run("status", "r", "--json").json
    queue = status["queue"]
    assert queue["received"] == status["episodes"]
    assert min(queue.values()) >= 0
    # Only a trainer that is stopped loses episodes, and only those of one take: four messages of about 1,100 positions.
    assert queue["unconfirmed"] < 4 * 4 * 1500 * status["episodes"] / status["positions"] < queue["received"]


def test_a_population_is_tuned_named_and_resumed(start, run, tmp_path):
    settings = 'game = "tictactoe"\nopponents = "peers"\nworkers = 1\n'
    settings += '[[networks]]\nname = "good"\n[[networks]]\nname = "bad"\nlearning_rate = 1e-10\n'
    (tmp_path / "two.toml").write_text(settings)
    process, folder = start("train", "r", "--config", "two.toml"), tmp_path / "log" / "r"
    process.says("bad copies good")
    process.popen.terminate()
    process.finish()
    copy, before = records(folder, "copy")[0], newest_checkpoint(RunFolder(str(folder)))
    assert (copy["network"], copy["model"]) == ("bad", "good")
    assert before.state.tuned["bad"].learning_rate > 1e-4
    assert sorted(path.name for path in (folder / "tensorboard").iterdir()) == ["bad", "good"]

    run("train", "r", "--positions", 5000, "--workers", 1, "--mode", "replay", "--notuning")
    after = newest_checkpoint(RunFolder(str(folder)))
    assert after.state.tuned == before.state.tuned
    assert all(after.state.counters[name].positions > before.state.counters[name].positions for name in ("good", "bad"))
    run("export", "r@bad@latest", "bad.safetensors")
    exported = (tmp_path / "bad.safetensors").read_bytes()
    same = [
        decode_weights(exported, "").tensors["input"] == after.weights[name].tensors["input"]
        for name in ("bad", "good")
    ]
    assert [each.all() for each in same] == [True, False]
    assert run("match", "r@good", "r@bad", "--games", 2, "--json").json["games"] == 2


@pytest.mark.parametrize(
    ("game", "positions"), [("connect4", 15_000), (f"{ROOT}/examples/nim.py:Nim", 10_000)], ids=["connect4", "nim"]
)
def test_other_games_learn(run, tmp_path, game, positions):
    run("train", "r", "--game", game, "--positions", positions, "--workers", 1, "--testers", 0)
    learned, untrained = (
        run("match", player, "random", "--depth", 1, "--games", 200, "--json").json for player in ("r", "r@0")
    )
    assert learned["wins"] >= 180
    assert learned["losses"] < untrained["losses"] / 2
    assert "Reply:" in run("play", "r", "--second", "--depth", 1).out
    run("report", "r")
    assert "reference" not in (tmp_path / "log" / "r" / "report.html").read_text().partition("<body>")[2]
    if ":" in game:  # the same run, to a user who has not trained it
        assert "--game" in run("play", "r", status=2, env={"XDG_STATE_HOME": str(tmp_path / "elsewhere")}).err


def test_a_rule_of_ones_own_trains_and_a_wrong_one_is_found_before_the_start(run, tmp_path):
    run("train", "r", *SMALL, "--positions", 5000, "--testers", 0, "--rule", f"{ROOT}/examples/own_rule.py:rule")
    assert newest_checkpoint(RunFolder(tmp_path / "log" / "r")).state.total.updates > 5
    assert "--rule" in run("train", "r", status=2, env={"XDG_STATE_HOME": str(tmp_path / "elsewhere")}).err
    (tmp_path / "wrong.py").write_text("def rule(episode, config): pass")
    assert "The rule wrong.py:rule returned" in run("train", "s", "--rule", "wrong.py:rule", status=2).err
    assert not (tmp_path / "log" / "s").exists()
