import json
import shutil

import chess
import pytest
import safetensors.numpy
from support import FIXTURES, random_weights

import tdleaf
from tdleaf.agents.learner import parameters_of
from tdleaf.config.settings import Config, split_settings
from tdleaf.config.settings_file import read_settings, settings_text
from tdleaf.errors import InputError
from tdleaf.nn.weights import Weights
from tdleaf.runs.checkpoints import kept_updates, newest_checkpoint
from tdleaf.runs.folder import RunFolder
from tdleaf.runs.metrics import MetricsWriter, read_metrics
from tdleaf.system.processes import usable_cores


def test_weights_format_1_opens():
    player = tdleaf.load(FIXTURES / "weights-1.safetensors")
    assert player.evaluate(chess.Board("4k3/8/8/8/8/8/3PP3/4K1N1 w - - 0 1")) == pytest.approx(0.845199, abs=1e-5)


def test_the_parameters_of_run_format_1_stand_for_its_weights():
    run = RunFolder(str(FIXTURES / "run-1"))
    checkpoint = newest_checkpoint(run)
    rebuilt = parameters_of(run.config()).weights(checkpoint.slots["main"]["average"])
    for name, tensor in checkpoint.weights["main"].tensors.items():
        assert rebuilt.tensors[name] == pytest.approx(tensor, abs=1e-5)


def test_run_format_1_opens_and_resumes(run, tmp_path):
    shutil.copytree(FIXTURES / "run-1", tmp_path / "log" / "old")
    before = run("status", "old", "--json").json
    assert (before["updates"], before["positions"], before["elo"]) == (22, 30_152, pytest.approx(591, abs=1))
    run("train", "old", "--positions", 5000, "--workers", 1)
    assert run("status", "old", "--json").json["positions"] >= before["positions"] + 5000


def test_newer_formats_are_refused_by_name(tmp_path):
    header = {"format_version": "2"}
    with pytest.raises(InputError, match="weight format 2"):
        Weights.from_bytes(safetensors.numpy.save(random_weights().tensors, header), "file")
    (tmp_path / "run.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match="run format 2"):
        RunFolder(str(tmp_path)).config()


@pytest.mark.parametrize("length", [0, 5, 100, -1])
def test_weights_that_are_cut_short_are_refused(length):
    with pytest.raises(InputError, match="damaged"):
        Weights.from_bytes(random_weights().to_bytes()[:length], "file")


@pytest.mark.parametrize("name", ["", "..", "../up", "/etc", "a/b", "a\\b", "a@b", "-x", "a\nb", "x" * 300])
def test_a_name_that_is_not_one_folders_is_refused(name):
    with pytest.raises(InputError, match="cannot name a run"):
        RunFolder.named(name, "log")


def test_thinning_keeps_the_newest_and_a_spread_of_history():
    kept = []
    for update in range(0, 100_000, 100):
        kept = sorted(kept_updates([*kept, update]))
    assert kept[-3:] == [99_700, 99_800, 99_900]
    assert kept[:2] == [0, 100]
    assert len(kept) < 25


def test_a_line_of_metrics_that_was_cut_short_loses_no_other(tmp_path):
    MetricsWriter(tmp_path).write("first")
    with open(tmp_path / "metrics-000001.jsonl", "a") as file:
        file.write('{"kind": "cu')
    MetricsWriter(tmp_path).write("second")
    assert [record["kind"] for record in read_metrics(RunFolder(str(tmp_path)))] == ["first", "second"]


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"learnig_rate": 1}, "Did you mean 'learning_rate'"),
        ({"hidden": "wide"}, "whole number"),
        ({"hidden": True}, "whole number"),
        ({"td_lambda": float("nan")}, "from 0 to 1"),
        ({"rule": "tdleaf"}, "Did you mean 'td_leaf'"),
        ({"nodes": 5, "depth": 5}, "Keep one"),
        ({"networks": [{"hidden": 8}]}, "cannot have its own"),
        ({"networks": [{"name": "../x"}]}, "cannot be named"),
    ],
)
def test_wrong_settings(settings, complaint):
    with pytest.raises(InputError, match=complaint):
        Config(**split_settings(settings)[0])


def test_settings_survive_being_written(tmp_path):
    settings = {
        "runs_dir": 'a"\\\n\x7f♞😀',
        "learning_rate": 1e-5,
        "tuning": False,
        "networks": ({"name": "a", "nodes": 5},),
    }
    (tmp_path / "s.toml").write_text(settings_text(settings))
    assert read_settings(str(tmp_path / "s.toml")) == settings


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/pod/box", {"pod/box/cpu.max": "max 100000", "pod/cpu.max": "100000 100000"}),
        (
            "4:cpu,cpuacct:/box",
            {"cpu,cpuacct/box/cpu.cfs_quota_us": "50000", "cpu,cpuacct/box/cpu.cfs_period_us": "100000"},
        ),
    ],
)
def test_usable_cores_respect_cgroups_and_affinity(tmp_path, monkeypatch, membership, files):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {1, 2, 3})
    assert usable_cores(tmp_path, tmp_path / "membership") == 3
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path, tmp_path / "membership") == 1
