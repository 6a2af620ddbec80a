import csv
import dataclasses
import itertools
from xml.etree import ElementTree

import pytest
from support import eventually, is_alive, newest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tdleaf.agents.schedule import for_new_run
from tdleaf.config.settings import Config
from tdleaf.matches.elo import Elo
from tdleaf.runs.checkpoints import (
    JobProgress,
    RunState,
    newest_checkpoint,
    random_checkpoint,
    read_checkpoint,
    write_checkpoint,
)
from tdleaf.runs.counters import Counters
from tdleaf.runs.folder import RunFolder
from tdleaf.study.plan import JOB, plan_study
from tdleaf.study.results import ArmResult, Point, StudyResults
from tdleaf.study.training import has_spent_its_budget

STUDY = ["compare", "s", "--vary", "learning_rate=1e-10,0.01", "--seeds", 2, "--game", "tictactoe", "--workers", 1]


def test_a_study_is_stopped_resumed_and_finds_the_arm_that_learns(start, run, tmp_path):
    folder, budget = tmp_path / "log" / "s", ["--positions", 6000, "--games", 60]
    first = start(*STUDY, *budget)
    first.says("Run 2 of 4")
    eventually(lambda: (folder / "learning_rate=0.01,seed=0" / "metrics-000001.jsonl").exists())
    family = first.family()
    first.popen.terminate()
    assert "The same command goes on" in first.finish(1).err
    assert not any(map(is_alive, family))
    assert "was begun with positions = 6000" in run(*STUDY, "--positions", 9, status=2).err

    second = run(*STUDY, *budget, "--json")
    assert "seed 0) is trained already" in second.err
    idle, learner = second.json["arms"]
    assert (idle["settings"], learner["settings"]) == ({"learning_rate": 1e-10}, {"learning_rate": 0.01})
    assert idle["elo_low"] < idle["elo"] < 0 < learner["elo"] < learner["elo_high"]
    totals = [newest_checkpoint(RunFolder(path)).state.total for path in folder.glob("*seed=?")]
    assert len(totals) == 4
    assert all(6000 <= total.positions < 6200 and 140 <= total.updates <= 145 for total in totals)
    with open(folder / "results.csv", newline="") as file:
        assert [float(row["elo"]) for row in csv.DictReader(file)] == [idle["elo"], learner["elo"]]
    for axis in ("positions", "core-hours"):
        assert {axis, "learning_rate=0.01"} <= set(ElementTree.parse(folder / f"by-{axis}.svg").getroot().itertext())
    assert "learning_rate" in ElementTree.parse(folder / "by-setting.svg").getroot().itertext()

    assert run(*STUDY, *budget, "--json").json == second.json
    events = EventAccumulator(str(folder / "tensorboard" / "learning_rate=0.01")).Reload().Scalars("study/elo")
    assert (len(events), events[-1].value, events[-1].step) == pytest.approx(
        (4, learner["elo"], learner["positions"]), abs=1
    )
    run("report", "s", "--output", "again.html")
    again, first = (
        path.read_text().partition("</header>")[2] for path in (tmp_path / "again.html", folder / "report.html")
    )
    assert again == first
    assert first.index("learning_rate=0.01") < first.index(f"learning_rate={idle['settings']['learning_rate']}")


def test_arms_may_be_forks(run, tmp_path):
    run("train", "parent", "--hidden", 8, "--positions", 5000, "--workers", 1, "--testers", 0)
    flags = ["--vary", "root_targets=true,false", "--init_from", "parent", "--workers", 1, "--seeds", 1]
    idle = run(
        "compare", "idle", *flags, "--positions", 100, "--samples_per_position", 0.01, "--batch_size", 65_536, status=2
    )
    assert "ended before its first update" in idle.err
    study = ["compare", "s", *flags, "--batch_size", 256, "--positions", 3000, "--games", 8, "--match_nodes", 100]
    began_at = newest(tmp_path, "parent")
    done = run(*study)
    run("train", "parent", "--positions", 5000, "--workers", 1, "--testers", 0)
    assert "All runs still begin as it was then" in run(*study, "--seeds", 2).err
    assert "root_targets=False" in done.out
    assert "cannot be told apart" in done.out
    firsts = [read_checkpoint(RunFolder(path), 0) for path in tmp_path.glob("log/s/*seed=?")]
    assert [first.state.total.inherited_positions for first in firsts] == [began_at.state.total.positions] * 4
    for first in firsts:
        assert first.weights["main"].tensors["input"] == pytest.approx(
            began_at.weights["main"].tensors["input"], abs=1e-6
        )


@pytest.mark.parametrize(("later_seconds", "is_spent"), [(3, True), (2.9, False)])
def test_a_budget_may_run_out_after_the_last_update(tmp_path, later_seconds, is_spent):
    checkpoint = random_checkpoint(for_new_run(Config(game="tictactoe")))
    for seconds in (2.5, later_seconds):
        state = RunState(counters={"main": Counters(updates=16)}, job=JobProgress(name=JOB, seconds=seconds))
        write_checkpoint(tmp_path, dataclasses.replace(checkpoint, state=state))
    assert has_spent_its_budget(RunFolder(tmp_path), {"minutes": 0.05}) == is_spent


def test_several_settings_give_every_combination_on_equal_budgets(tmp_path):
    given = {"runs_dir": str(tmp_path), "depth": 2, "positions": 99, "seed": 5}
    study = plan_study("s", given, {"td_lambda": [0.1, 0.2], "nodes": [20, 30]}, seeds=2)
    planned = [study.training_settings(arm, seed) for arm, seed in study.runs]
    assert [(each["seed"], each["td_lambda"], each["nodes"]) for each in planned] == [
        *itertools.product([5, 6], [0.1, 0.2], [20, 30])
    ]
    assert {(each["positions"], "depth" in each) for each in planned} == {(99, False)}
    assert len({study.run_folder(arm, seed).name for arm, seed in study.runs}) == 8


def results(*arms):
    listed = [
        ArmResult(
            label=label,
            settings={"rule": label},
            curve=[Point(positions=1, core_hours=1, rating=Elo(elo, elo - 20, elo + 20), seed_elos=[elo] * 3)],
        )
        for label, elo in arms
    ]
    return StudyResults(name="s", settings={}, arms=listed, limit="", landmark="", landmark_rating=Elo(0, 0, 0))


def test_the_verdict_names_the_arms_that_cannot_be_told_apart():
    assert results(("a", 50), ("b", -50)).findings()[0] == "a is clearly the strongest."
    assert "a leads, but cannot be told apart from b." in results(("a", 50), ("b", 20), ("c", -70)).findings()[0]


def test_text_stays_text_in_the_table():
    assert results(("=cmd.py:x", -5)).as_csv().splitlines()[1].startswith("'=cmd.py:x,-5,")
