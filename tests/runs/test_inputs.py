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
from tdleaf.runs.folder import RunFolder
from tdleaf.runs.opening import open_run, store_run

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
