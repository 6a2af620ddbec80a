"""`tdleaf train`, as real processes."""

import os
import pty
import re
import signal
import subprocess

import numpy as np
import pytest
from support import SMALL, TDLEAF, eventually, is_alive, records, updates_seen
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tdleaf.runs.checkpoints import newest_checkpoint, stored_updates
from tdleaf.runs.folder import RunFolder


def newest(tmp_path, name="r"):
    return newest_checkpoint(RunFolder(str(tmp_path / "log" / name)))


def test_a_short_run_on_five_ps_tasks_learns_and_is_rated(run, tmp_path):
    (tmp_path / "suite.epd").write_text('k7/8/1K6/8/8/8/8/7R w - - bm Rh8; id "<b>.1";')
    proxy = dict.fromkeys(("http_proxy", "https_proxy", "grpc_proxy"), "http://127.0.0.1:9")
    done = run("train", "r", "--positions", 500_000, "--ps", 5, "--workers", 2, "--suites", "suite.epd", env=proxy)
    assert "tdleaf play r" in done.out
    assert "\r" not in done.err
    status = run("status", "r", "--json").json
    assert 500_000 <= status["positions"] < 520_000
    assert status["networks"][0]["updates"] == status["updates"] > 300
    assert run("match", "r", "material", "--nodes", 500, "--games", 100, "--json").json["elo_low"] > 100
    last = records(tmp_path / "log" / "r", "rating")[-1]
    assert (last["update"], last["suites"]["suite.epd"]["points"]) == (status["updates"], 1)
    assert last["elo_low"] < last["elo"] == status["elo"] < last["elo_high"]
    events = EventAccumulator(str(tmp_path / "log" / "r" / "tensorboard" / "main")).Reload()
    assert events.Scalars("rating/elo")[-1].value == pytest.approx(last["elo"])
    assert events.Scalars("learning/td_error")[-1].step <= status["updates"]


def test_a_killed_run_resumes_past_a_damaged_checkpoint(start, run, tmp_path):
    folder = RunFolder(str(tmp_path / "log" / "r"))
    first = start("train", "r", *SMALL, "--checkpoint_seconds", 0.1, "--testers", 0, "--verbose")
    eventually(lambda: len(stored_updates(folder)) > 3)
    assert "already being trained" in run("train", "r", status=2).err
    family = first.family()
    first.popen.kill()
    eventually(lambda: not any(map(is_alive, family)))
    assert re.match(r"episode 1 update \d+ reward [+-]\d\.\d+\nepisode 2 ", first.out)

    *_, whole, damaged = stored_updates(folder)
    (tmp_path / "log/r/checkpoints" / str(damaged) / "optimizer.state").write_bytes(b"half")
    (tmp_path / "log/r/checkpoints/new.partial").mkdir(exist_ok=True)
    before = newest(tmp_path)
    assert "cannot change to 32" in run("train", "r", "--hidden", 32, status=2).err
    second = run("train", "r", "--positions", 1, "--workers", 1, "--learning_rate", 1e-9, "--testers", 0)
    for expected in (
        f"Checkpoint {damaged} of",
        f"Resuming from update {whole},",
        "learning_rate changes from 0.0008 to 1e-09",
    ):
        assert expected in second.err
    after = newest(tmp_path)
    assert after.total("updates") == whole + 1
    assert after.total("episodes") > before.total("episodes")
    was, now = before.slots["main"], after.slots["main"]
    np.testing.assert_allclose(now["parameters"], was["parameters"], atol=1e-6)  # the tiny rate was used
    assert (now["second_moment"] >= 0.998 * was["second_moment"]).all()
    assert was["second_moment"].any()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_the_whole_group_ends_with_a_checkpoint_and_no_process(start, tmp_path, number):
    process = start("train", "r", *SMALL, "--checkpoint_seconds", 1000)
    seen, family = eventually(lambda: updates_seen(tmp_path / "log" / "r")), process.family()
    os.killpg(process.popen.pid, number)
    process.finish()
    assert newest(tmp_path).total("updates") >= seen
    assert not any(map(is_alive, family))


def test_a_terminal_shows_live_progress_until_the_minutes_are_up(tmp_path):
    ours, theirs = pty.openpty()
    words = [*TDLEAF, "train", "r", *map(str, SMALL), "--minutes", "0.1", "--testers", "0"]
    with subprocess.Popen(
        words, cwd=tmp_path, stderr=theirs, stdout=subprocess.DEVNULL, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(theirs)
    assert process.returncode == 0
    assert (
        len(
            re.findall(r"\r\x1b\[K0:0\d left \| [\d,]+ episodes \| [\d,]+ positions/s", os.read(ours, 1 << 16).decode())
        )
        > 2
    )


def test_one_worker_repeats_itself_but_no_two_games_are_the_same(run, tmp_path):
    flags = [*SMALL, "--positions", 30_000, "--seed", 5, "--testers", 0, "--verbose"]
    first, _ = run("train", "a", *flags), run("train", "b", *flags)
    np.testing.assert_equal(newest(tmp_path, "a").slots, newest(tmp_path, "b").slots)

    # With a frozen network, a game's last value tells it from the others.
    frozen = [
        *SMALL,
        "--workers",
        2,
        "--positions",
        40_000,
        "--testers",
        0,
        "--verbose",
        "--max_plies",
        30,
        "--learning_rate",
        1e-12,
    ]
    rewards = [
        line.split()[-1]
        for _ in range(2)
        for line in run("train", "c", *frozen).out.splitlines()
        if line.startswith("episode")
    ]
    stretches = [tuple(rewards[at : at + 6]) for at in range(len(rewards) - 6)]
    assert len(set(stretches)) == len(stretches) > 2000
    assert first.out.count("episode ") == newest(tmp_path, "a").total("episodes")


def test_a_tester_rates_a_live_run_and_a_finished_one(start, run, tmp_path):
    process = start("train", "r", "--game", "tictactoe", "--workers", 1, "--testers", 0)
    eventually(lambda: updates_seen(tmp_path / "log" / "r"))
    tester = start("tester", "r")
    process.says("Rated main@")
    process.popen.terminate()
    process.finish(), tester.finish()
    assert "true error" in run("tester", "r").err
    assert records(tmp_path / "log" / "r", "rating")[-1]["update"] == newest(tmp_path).total("updates")
