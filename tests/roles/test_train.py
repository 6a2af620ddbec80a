"""`tdleaf train`, as real processes."""

import dataclasses
import os
import pty
import re
import select
import shlex
import subprocess

import numpy as np
import pytest
from support import (
    INPUTS,
    ROOT,
    SMALL,
    TDLEAF,
    TINY,
    eventually,
    is_alive,
    newest,
    program,
    random_boards,
    records,
    updates_seen,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tdleaf.agents.optimiser import beta_2
from tdleaf.cluster.gate.invitations import INVITATIONS_FILE
from tdleaf.config.settings import Launch
from tdleaf.envs.chess.codec import pack_all
from tdleaf.runs.checkpoints import read_checkpoint, slots_of, stored_updates
from tdleaf.runs.counters import Counters
from tdleaf.runs.description import read_description
from tdleaf.runs.folder import RunFolder
from tdleaf.runs.opening import check_new_run
from tdleaf.runs.status import describe, progress_line


def test_a_short_run_on_three_ps_tasks_learns_and_is_rated(run, tmp_path):
    (tmp_path / "suite.epd").write_text('k7/8/1K6/8/8/8/8/7R w - - bm Rh8; id "<b>.1";')
    proxy = dict.fromkeys(("http_proxy", "https_proxy", "grpc_proxy"), "http://127.0.0.1:9")
    flags = ["--ps", 3, "--workers", 1, "--suites", "suite.epd", "--engines", program("stockfish")]
    done = run("train", "r", "--positions", 200_000, "--minutes", "inf", *flags, command=TDLEAF, env=proxy)
    assert "tdleaf play r" in done.out and "It has become stronger" in done.out and "against material" in done.out
    assert "\r" not in done.err
    status = run("status", "r", "--json").json
    assert status["positions"] >= 200_000
    assert status["networks"][0]["updates"] == status["updates"] > 0
    assert 0 < status["gain_low"] < status["gain"] < status["gain_high"]
    assert status["engines"].keys() == {f"uci:{program('stockfish')}"}
    assert "stockfish" in run("status", "r").out
    assert "stockfish" in (tmp_path / "log" / "r" / "report.html").read_text()
    assert run("match", "r", "material", "--nodes", 500, "--games", 100, "--json").json["elo_low"] > 0
    last = records(tmp_path / "log" / "r", "rating")[-1]
    assert (last["update"], last["suites"]["suite.epd"]["points"]) == (status["updates"], 1)
    assert last["elo_low"] < last["elo"] == status["elo"] < last["elo_high"]
    events = EventAccumulator(str(tmp_path / "log" / "r" / "tensorboard" / "main")).Reload()
    assert events.Scalars("rating/elo")[-1].value == pytest.approx(last["elo"])
    run("export", re.findall(r"Rated (\S+):", done.err)[-1])
    for name in ("td_error", "learning_rate", "gradient_norm"):
        assert 0.9 * status["positions"] < events.Scalars(f"learning/{name}")[-1].step <= status["positions"]
        assert events.Scalars(f"learning/{name}")[-1].value > 0
    assert events.Histograms("weights/input")[-1].histogram_value.num > 768
    assert b"hidden = 128" in events.Tensors("settings")[0].tensor_proto.string_val[0]


def test_tensorboards_steps_only_rise_after_a_kill(start, run, tmp_path):
    first = start("train", "k", "--config", INPUTS / "killed.toml")
    eventually(lambda: sum(record["positions"] > 0 for record in records(tmp_path / "log" / "k", "progress")) >= 2)
    first.end()
    run("train", "k", "--config", INPUTS / "killed.toml", "--positions", 2000)
    events = EventAccumulator(str(tmp_path / "log" / "k" / "tensorboard" / "main")).Reload()
    steps = [event.step for event in events.Scalars("learning/positions")]
    assert steps == sorted(steps) and steps[-1] == newest(tmp_path, "k").state.total.positions


def test_a_run_rolls_back_in_place_and_keeps_its_token_and_the_abandoned_checkpoints(run, tmp_path):
    folder, flags = RunFolder(tmp_path / "log" / "r"), [*TINY, "--testers", 0, "--listen", "127.0.0.1:0"]
    for _ in range(2):
        run("chief", "r", *flags, "--positions", 5000)
    run("invite", "r", "Ada")
    *_, earlier, abandoned = stored_updates(folder)
    keys = [folder.read(name) for name in ("token", INVITATIONS_FILE)]
    assert f"It has: 0, {earlier}" in run("chief", "r", *flags, "--roll_back", earlier + 1, status=2).err

    done = run("chief", "r", *flags, "--roll_back", earlier, "--positions", 1000)
    assert f"Resuming from update {earlier}," in done.err
    assert earlier < run("status", "r", "--json").json["updates"] < abandoned
    assert [folder.read(name) for name in ("token", INVITATIONS_FILE)] == keys
    assert folder.exists(f"checkpoints/{abandoned}.abandoned/manifest.json")


def test_a_launch_that_makes_no_update_keeps_its_counts(run):
    flags = ["--init_from", "default", "--samples_per_position", 0.01, "--workers", 1, "--testers", 0]
    done = run("train", "f", *flags, "--positions", 1000)
    assert re.search(r"f: 0 updates from \d+,\d\d\d positions", done.out)
    assert run("status", "f", "--json").json["positions"] >= 1000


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
    second = run("train", "r", "--positions", 20_000, "--workers", 1, "--learning_rate", 1e-9, "--testers", 0)
    for expected in (
        f"Checkpoint {damaged} of",
        f"Resuming from update {whole},",
        "learning_rate changes from 0.0008 to 1e-09",
    ):
        assert expected in second.err
    after = newest(tmp_path)
    assert after.state.total.positions > before.state.total.positions
    assert (tmp_path / "log/r/checkpoints" / f"{damaged}.damaged").exists()
    assert after.state.total.episodes > before.state.total.episodes
    was, now = (slots_of(each, read_description(folder).config)["main"] for each in (before, after))
    np.testing.assert_allclose(now["parameters"], was["parameters"], atol=1e-6)  # the tiny rate was used
    kept = np.prod([beta_2(step) for step in range(whole + 1, after.state.total.updates + 1)])
    assert kept > 0 and (now["second_moment"] >= 0.999 * kept * was["second_moment"]).all()
    assert was["second_moment"].any()


def test_one_worker_repeats_itself_but_no_two_games_are_the_same(run, tmp_path):
    flags = [*SMALL, "--positions", 10_000, "--seed", 5, "--testers", 0, "--verbose"]
    first, _ = run("train", "a", *flags), run("train", "b", *flags)
    np.testing.assert_equal(newest(tmp_path, "a").slots, newest(tmp_path, "b").slots)

    # With a frozen network, a game's last value tells it from the others.
    frozen = [
        *SMALL,
        "--workers",
        2,
        "--positions",
        10_000,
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
    assert len(set(stretches)) == len(stretches) > 500
    assert first.out.count("episode ") == newest(tmp_path, "a").state.total.episodes


def test_a_tester_rates_a_live_run_and_a_finished_one(start, run, tmp_path):
    process = start("train", "r", "--game", "tictactoe", "--workers", 1, "--testers", 0, "--checkpoint_seconds", 1000)
    eventually(lambda: updates_seen(tmp_path / "log" / "r"))
    tester = start("tester", "r")
    process.says("Rated r@")
    process.popen.terminate()
    process.finish(), tester.finish()
    assert re.search(r"r@\d+: .* against material", tester.out)
    assert "true error" in run("tester", "r").err
    assert records(tmp_path / "log" / "r", "rating")[-1]["update"] == newest(tmp_path).state.total.updates


def test_a_terminal_shows_live_progress(tmp_path):
    ours, theirs = pty.openpty()
    words, seen = [*TDLEAF, "train", "r", *map(str, TINY), "--minutes", "inf", "--testers", "0"], bytearray()
    with subprocess.Popen(words, cwd=tmp_path, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)

        def has_shown_three_lines():
            seen.extend(os.read(ours, 1 << 16) if select.select([ours], [], [], 0)[0] else b"")
            return len(re.findall(rb"\r\x1b\[0?Knot rated yet \| \d+:\d\d so far \| [\d,]+ positions/s", seen)) >= 3

        try:
            eventually(has_shown_three_lines)
        finally:
            process.terminate()
    assert process.returncode == 0


def test_a_fork_begins_as_its_parent_with_its_optimiser_and_its_place_in_the_schedules(run, tmp_path):
    run("train", "r", *SMALL, "--positions", 20_000, "--testers", 0, "--td_lambda", 0.5)
    flags = ["--init_from", "r", "--hidden", 24, "--max_plies", 99, "--positions", 3000, "--workers", 1, "--testers", 0]
    run("train", "f", *flags)
    parent, first = newest(tmp_path), read_checkpoint(RunFolder(tmp_path / "log" / "f"), 0)
    inputs = parent.weights["main"].chess_inputs(pack_all(random_boards(20)))
    assert first.weights["main"].values(inputs) == pytest.approx(parent.weights["main"].values(inputs), abs=1e-5)
    assert first.slots["main"]["first_moment"]["input.own"].any()
    assert (first.state.total.experience, first.state.total.positions) == (parent.state.total.positions, 0)
    description = read_description(RunFolder(tmp_path / "log" / "f"))
    assert (description.parent.player, description.config.td_lambda, description.config.hidden) == ("r", 0.5, 24)
    page = (tmp_path / "log" / "f" / "report.html").read_text()
    assert "f began as r, at its update" in page
    assert "max_plies = 99" in page
    assert "exists already" in run("train", "r", "--init_from", "default", status=2).err


@pytest.mark.parametrize(
    ("limits", "hidden"),
    [
        ({"minutes": float("inf")}, 512),
        ({}, 128),
        ({"minutes": 20}, 128),
        ({"minutes": 25}, 512),
        ({"minutes": 300, "positions": 10**6}, 128),
    ],
)
def test_a_long_first_launch_begins_with_a_wider_network(limits, hidden):
    assert check_new_run("r", {}, Launch(workers=16, **limits)).config.hidden == hidden


def test_the_closing_lines_grow_a_short_run_into_what_a_long_one_would_be(run, tmp_path):
    (tmp_path / "my book.epd").write_text("4k3/pppp4/8/8/8/8/4PPPP/4K3 w - -\n")
    own = ["--rule", f"{ROOT}/examples/own_rule.py:rule", "--rule_args", "blunder=0.5", "--td_lambda", 0.5]
    own += ["--start_positions", "my book.epd", "--noadjudicate", "--optimizer", "sgd"]
    said = run("train", "it's short", *SMALL, *own, "--testers", 0, "--positions", 3000).out
    distil, fork = (shlex.split(words)[1:] for words in re.search(r"overnight: +(.*) && (.*)", said).groups())
    run(*distil, "--minutes", 0.01, "--games", 2)
    said = run(*fork, "--workers", 1, "--testers", 0, "--positions", 3000).out
    grown = read_description(RunFolder(tmp_path / "log" / "it's short-long"))
    short = read_description(RunFolder(tmp_path / "log" / "it's short"))
    changed = {name: value for name, value in grown.settings.items() if value != short.settings[name]}
    assert changed.pop("king_layout") and changed.pop("king_buckets") == 1
    assert changed == {"architecture": "nnue", "hidden": 512, "buffer_size": 30_000_000}
    assert grown.parent.positions >= 3000 and "overnight" not in said


def test_a_jobs_restart_gets_only_the_rest_of_its_limit(run, tmp_path):
    flags = [*TINY, "--testers", 0, "--job", "j", "--positions", 2000, "--minutes", 9]
    run("train", "r", *flags)
    before = newest(tmp_path).state
    assert "has used" in run("train", "r", *flags).err
    assert (newest(tmp_path).state.total.positions, before.job.seconds > 0) == (before.total.positions, True)


@pytest.mark.parametrize(
    "flags",
    [
        ["--architecture", "nnue", "--king_buckets", 2, "--local_steps", 2],
        ["--nopatterns", "--gradient_delay", 2],
    ],
    ids=["nnue", "nopatterns"],
)
def test_other_networks_and_kinds_of_update_learn(run, flags):
    run(
        "train",
        "r",
        "--hidden",
        32,
        "--batch_size",
        1024,
        "--workers",
        1,
        "--positions",
        100_000,
        "--testers",
        0,
        *flags,
    )
    assert run("match", "r", "r@0", "--nodes", 200, "--games", 100, "--json").json["elo_low"] > 0
    assert run("status", "r", "--json").json["staleness"] == (2 if "--gradient_delay" in flags else 0)


def test_the_textbook_makes_one_update_for_each_game(run):
    run("train", "r", "--config", ROOT / "examples" / "textbook.toml", "--positions", 3000, "--testers", 0)
    status = run("status", "r", "--json").json
    assert status["updates"] == status["episodes"] > 10


def test_the_progress_line_fits_80_columns():
    figures = {"rating": -1234, "rating_low": -1434, "rating_high": -1034, "workers": 1000, "buffer_fill": 0.5}
    status = dataclasses.replace(describe({"main": Counters()}, {}), positions_per_second=10**8, **figures)
    line = progress_line(status, 10**6, "reference")
    assert len(line) < 80 and "buffer: 50%" in line


def test_several_workers_push_no_stale_gradient(run):
    run("train", "r", *SMALL, "--workers", 4, "--positions", 120_000, "--testers", 0)
    status = run("status", "r", "--json").json
    assert status["updates"] > 50 and status["staleness"] < 0.05
