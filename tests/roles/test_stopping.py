"""Every way of stopping that leaves time for it writes a last checkpoint, and loses nothing."""

import os
import re
import shutil
import signal
import subprocess
import time

import pytest
from support import ROOT, TDLEAF, TINY, eventually, is_alive, needs_root, newest, records, updates_seen

from tdleaf.runs.checkpoints import newest_checkpoint, stored_updates
from tdleaf.runs.folder import RunFolder

ENDLESS = [*TINY, "--minutes", "inf", "--checkpoint_seconds", 1000]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_to_the_whole_group(start, tmp_path, number):
    process = start("train", "r", *ENDLESS)
    process.says("Rated r@")
    seen, family = eventually(lambda: updates_seen(tmp_path / "log" / "r")), process.family()
    os.killpg(process.popen.pid, number)
    process.finish()
    last = newest(tmp_path).state.total.updates
    assert last >= seen
    assert (f"Rated r@{last}:" in process.err) != ("To rate the latest network" in process.out)
    assert not any(map(is_alive, family))


def test_a_game_that_goes_wrong_in_the_middle(start, tmp_path):
    source = (
        (ROOT / "examples" / "nim.py")
        .read_text()
        .replace("waiting = player", "waiting = 99 * os.path.exists('x') or player")
    )
    (tmp_path / "game.py").write_text(f"import os\n{source}")
    process = start("train", "r", *ENDLESS, "--game", "game.py:Nim", "--testers", 0)
    seen = eventually(lambda: updates_seen(tmp_path / "log" / "r"))
    (tmp_path / "x").touch()
    assert "Mend its features()" in process.finish(2).err
    assert newest(tmp_path).state.total.updates >= seen


def test_a_folder_that_is_moved_gets_the_last_checkpoint_and_its_old_name_nothing(start, tmp_path):
    process = start("train", "r", *ENDLESS)
    seen = eventually(lambda: updates_seen(tmp_path / "log" / "r"))
    (tmp_path / "log" / "r").rename(tmp_path / "log" / "moved")
    (tmp_path / "log" / "r").mkdir()
    assert "has been moved or deleted" in process.finish(1).err
    assert newest(tmp_path, "moved").state.total.updates >= seen
    assert list((tmp_path / "log" / "r").iterdir()) == []


def rescued(process):
    return newest_checkpoint(RunFolder(re.search(r"saved as (\S+)\.", process.finish(1).err)[1]))


def test_a_folder_that_is_deleted_is_not_made_anew(start, tmp_path):
    process = start("train", "r", *ENDLESS, "--testers", 0)
    seen = eventually(lambda: updates_seen(tmp_path / "log" / "r"))
    eventually(
        lambda: shutil.rmtree(tmp_path / "log" / "r", ignore_errors=True) or not (tmp_path / "log" / "r").exists()
    )
    assert rescued(process).state.total.updates >= seen
    assert not (tmp_path / "log" / "r").exists()


@pytest.fixture
def disk(tmp_path):
    needs_root()
    (tmp_path / "log").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", tmp_path / "log"], check=True)
    yield tmp_path / "log"
    subprocess.run(["umount", "--lazy", tmp_path / "log"], check=True)


def fill(disk):
    subprocess.run(f"cat /dev/zero >> {disk}/filler", shell=True, stderr=subprocess.DEVNULL)


def test_a_full_disk_stops_no_training(start, run, disk):
    process = start("train", "r", *TINY, "--checkpoint_seconds", 1)
    eventually(lambda: updates_seen(disk / "r"))
    eventually(lambda: fill(disk) or "Cannot write a checkpoint" in process.err)  # thinning may free a little
    stuck = run("status", "r", "--json").json["updates"]
    (disk / "filler").unlink()
    eventually(lambda: stored_updates(RunFolder(disk / "r"))[-1] > stuck)
    process.popen.terminate()
    assert "Checkpoint" not in process.finish().err + run("status", "r").err


def test_a_disk_that_is_full_at_the_end(start, disk):
    process = start("train", "r", *ENDLESS, "--testers", 0)
    seen = eventually(lambda: updates_seen(disk / "r"))
    fill(disk)
    process.popen.terminate()
    assert rescued(process).state.total.updates >= seen
    assert "Starting it again" not in process.err


def test_time_spent_suspended_is_neither_training_nor_a_stall(start, tmp_path):
    process = start("train", "r", *TINY, "--minutes", 60, "--testers", 0, "--wait_seconds", 14)
    folder = tmp_path / "log" / "r"
    eventually(lambda: updates_seen(folder))
    os.killpg(process.popen.pid, signal.SIGSTOP)
    time.sleep(16)  # the pause is the input here, and no deadline
    before = records(folder, "progress")[-1]
    os.killpg(process.popen.pid, signal.SIGCONT)
    eventually(lambda: updates_seen(folder) > before["updates"])
    after = next(each for each in records(folder, "progress") if each["updates"] > before["updates"])
    assert (after["time"] - before["time"]) - (before["seconds_left"] - after["seconds_left"]) > 10
    process.popen.terminate()
    process.finish()


def test_verbose_into_a_closed_pipe_stops_nothing(run, tmp_path):
    words = [
        "-c",
        '"$@" | true',
        "sh",
        *TDLEAF,
        "train",
        "r",
        *TINY,
        "--verbose",
        "--positions",
        2000,
        "--testers",
        0,
    ]
    assert "Starting it again" not in run(*words, command=["sh"]).err
    assert newest(tmp_path).state.total.positions >= 2000
