"""A result belongs to its inputs: the parent, the rule's code and the start positions."""

import errno
import fcntl
import shutil
import socket

import pytest
from support import FIXTURES, ROOT

from tdleaf.config.settings import Launch
from tdleaf.errors import InputError
from tdleaf.runs import lock
from tdleaf.runs.checkpoints import newest_checkpoint
from tdleaf.runs.folder import RunFolder
from tdleaf.runs.forks import find_origin
from tdleaf.runs.opening import open_run, store_run
from tdleaf.study.plan import freeze_parent, parent_copy

QUICK = ["--hidden", 8, "--positions", 3000, "--workers", 1, "--testers", 0]


def launch(folder, given=None, **where):
    with lock.hold(folder) as held:
        opened = open_run(held, RunFolder(folder), given or {}, Launch(**where), listens=False)
        store_run(held.path, opened)
    return opened


def test_an_edited_rule_is_refused_and_the_run_keeps_the_code_that_it_had(run, tmp_path):
    source = (ROOT / "examples" / "own_rule.py").read_text()
    (tmp_path / "rule.py").write_text(source)
    study = [
        "compare",
        "s",
        "--vary",
        "rule=td_leaf,rule.py:rule",
        "--seeds",
        1,
        "--games",
        2,
        "--match_nodes",
        20,
        *QUICK,
    ]
    run("train", "r", "--rule", "rule.py:rule", *QUICK), run(*study)
    (tmp_path / "rule.py").write_text(f"{source}# only a comment\n")
    run("train", "r", *QUICK)
    (tmp_path / "rule.py").write_text(source.replace("= 0.1", "= 0.2"))
    assert "has changed since the run trained" in run("train", "r", *QUICK, status=2).err
    assert "has changed since the study began" in run(*study, status=2).err
    assert ["= 0.1" in path.read_text() for path in tmp_path.glob("log/r/code/*.py")] == [True]
    report = (tmp_path / "log" / "s" / "report.html").read_text()
    assert "is a study" in run("train", "s", status=2).err
    assert (tmp_path / "log" / "s" / "report.html").read_text() == report


def test_an_edit_to_a_module_that_the_rule_imports_is_refused_and_the_module_is_kept(run, tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own" / "margins.py").write_text("BLUNDER = 0.1\n")
    source = (ROOT / "examples" / "own_rule.py").read_text().replace("= 0.1", "= margins.BLUNDER")
    (tmp_path / "own" / "rule.py").write_text(source.replace("import numpy", "import margins\nimport numpy"))
    run("train", "r", "--rule", "own/rule.py:rule", *QUICK)
    (tmp_path / "own" / "margins.py").write_text("BLUNDER = 0.25\n")
    assert "has changed since the run trained" in run("train", "r", *QUICK, status=2).err
    assert [path.read_text() for path in tmp_path.glob("log/r/code/*/margins.py")] == ["BLUNDER = 0.1\n"]


def test_a_study_without_a_copy_of_its_parent_gives_a_new_arm_the_parent_of_its_old_arms(tmp_path):
    parent = shutil.copytree(FIXTURES / "run-1", tmp_path / "parent")
    hidden_from_the_fork = (parent / "checkpoints" / "22").rename(tmp_path / "22")
    began_as = launch(tmp_path / "s" / "arm", init_from=str(parent)).checkpoint.weights["main"]
    hidden_from_the_fork.rename(parent / "checkpoints" / "22")
    freeze_parent(tmp_path / "s", str(parent), "", None)
    frozen = find_origin(str(parent_copy(tmp_path / "s", str(parent))), "", None).weights
    assert frozen.tensors["input"] == pytest.approx(began_as.tensors["input"])
    assert frozen.tensors["input"] != pytest.approx(find_origin(str(parent), "", None).weights.tensors["input"])


def test_no_launch_changes_the_shape_of_a_network(tmp_path):
    launch(tmp_path / "r", minutes=1, workers=1, job="j")
    for where in ({"minutes": 4800, "workers": 64}, {"minutes": 4800, "workers": 64, "job": "j"}):
        assert launch(tmp_path / "r", {"hidden": 128}, **where).changes == {}
    assert newest_checkpoint(RunFolder(tmp_path / "r")).weights["main"].shape.hidden == 128


def test_edited_start_positions_are_refused_and_another_file_is_a_change(tmp_path):
    first, second = tmp_path / "a.pgn", tmp_path / "b.pgn"
    first.write_text("1. e4 e5 *"), second.write_text("1. d4 d5 *")
    stored = launch(tmp_path / "r", {"start_positions": str(first)}).start_positions
    first.write_text("1. c4 *")
    assert launch(tmp_path / "r").start_positions == stored
    with pytest.raises(InputError, match="has changed since"):
        launch(tmp_path / "r", {"start_positions": str(first)})
    assert "start_positions" in launch(tmp_path / "r", {"start_positions": str(second)}).changes


def test_a_fork_resumes_only_under_a_name_of_its_own_parent(tmp_path):
    for name, fixture in (("p1", "run-1"), ("p2", "run-2")):
        shutil.copytree(FIXTURES / fixture, tmp_path / name)
    assert launch(tmp_path / "f", init_from=f"{tmp_path}/p1/").is_new
    assert not launch(tmp_path / "f", init_from="p1", runs_dir=str(tmp_path)).is_new
    for other in (f"{tmp_path}/p2/", f"{tmp_path}/p1@3", "default"):
        with pytest.raises(InputError, match="exists already"):
            launch(tmp_path / "f", init_from=other)


def test_a_fork_of_the_bundled_network_resumes_after_another_is_bundled(tmp_path):
    assert launch(tmp_path / "f", init_from="default").is_new
    stored = tmp_path / "f" / "run.json"
    digest = find_origin("default", "", None).parent.digest
    assert digest in stored.read_text()
    stored.write_text(stored.read_text().replace(digest, "0" * len(digest)))
    assert not launch(tmp_path / "f", init_from="default").is_new


def test_without_flock_a_live_writer_is_named_and_a_dead_ones_marker_lapses(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    monkeypatch.setattr(lock, "_LEASE_SECONDS", 0.5)
    monkeypatch.setattr(lock, "_LOCK_SECONDS", 0.5)
    with lock.hold(tmp_path):
        marker = (tmp_path / "lock.lease").read_text()
        assert lock.has_writer(tmp_path)
        with pytest.raises(InputError, match=f"holds {tmp_path}/lock"), lock.hold(tmp_path):
            pass
    (tmp_path / "lock.lease").write_text(marker.replace(socket.gethostname(), "another-host"))
    with lock.hold(tmp_path) as held:
        assert held.is_in_place()
