"""Faults on one host. Each test leaves the one shared run training."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest
from support import SMALL, TOKEN, Process, eventually, free_port, needs_root, updates_seen

from tdleaf.cluster.gate.client import GateClient
from tdleaf.cluster.gate.sockets import Address
from tdleaf.errors import Error
from tdleaf.host.supervisor import MAX_RESTARTS
from tdleaf.runs.checkpoints import stored_updates
from tdleaf.runs.folder import RunFolder


@pytest.fixture(scope="module")
def chief(tmp_path_factory):
    folder, address = tmp_path_factory.mktemp("faults"), Address("127.0.0.1", free_port())
    process = Process(
        ["chief", "r", "--listen", address, "--token", TOKEN, *SMALL, "--ps", 2, "--checkpoint_seconds", 5], folder
    )
    process.run, process.dialer = RunFolder(str(folder / "log" / "r")), GateClient(address, TOKEN)
    try:
        eventually(lambda: updates(process))
        yield process
        process.popen.terminate()
        process.finish()
    finally:
        process.end()


def updates(chief):
    try:
        return (chief.dialer.ask()["status"] or {}).get("updates", 0)
    except Error:
        return 0


def goes_on(chief):
    """Returns each count of updates that was seen meanwhile."""
    seen = [eventually(lambda: updates(chief))]
    eventually(lambda: seen.append(updates(chief)) or (len(set(seen)) > 4 and seen[-1] > seen[0] + 50))
    return seen


@pytest.mark.parametrize("name", ["worker 0", "tester 0", "chief", "gate"])
def test_a_killed_process_is_started_again_and_nothing_is_rolled_back(chief, name):
    before, victim = updates(chief), chief.child(name)
    victim.kill()
    chief.says(f"The {name} was killed by signal 9. Starting it again.")
    seen = [before, *goes_on(chief)]
    assert seen == sorted(seen)
    assert chief.child(name).pid != victim.pid
    assert "lost its state" not in chief.err


@pytest.mark.parametrize("name", ["chief", "ps 0"])
def test_a_stopped_process_is_waited_for_aloud(chief, name):
    before, waits, victim = updates(chief), chief.err.count("Waiting for"), chief.child(name)
    victim.suspend()
    chief.says("Waiting for the ps at 127.0.0.1", 1) if name == "ps 0" else time.sleep(3)
    victim.resume()
    seen = [before, *goes_on(chief)]
    assert seen == sorted(seen)
    assert name == "chief" or chief.err.count("Waiting for") > waits


@pytest.mark.parametrize("name", ["ps 0", "ps 1"])
def test_a_killed_ps_goes_back_only_to_the_last_checkpoint(chief, name):
    saved, losses = eventually(lambda: stored_updates(chief.run)[-1]), chief.err.count("lost its state")
    chief.child(name).kill()
    chief.says("lost its state", losses + 1)
    assert int(chief.err.rpartition("Going back to update ")[2].partition(".")[0]) >= saved
    assert min(goes_on(chief)) >= saved


HANG = """
import sys, tensorflow as tf
with tf.Graph().as_default(), tf.compat.v1.Session("grpc://" + sys.argv[1]) as session:
    fed = {tf.compat.v1.placeholder(tf.string, []): pipe for pipe in sys.argv[2:]}  # constants would be folded
    session.run([tf.io.read_file(name) for name in fed], fed)
"""


def test_a_ps_that_hangs_is_replaced(chief, tmp_path):
    """Each of its threads is made to open a pipe that nobody writes to."""
    pipes, losses = [tmp_path / f"pipe{number}" for number in range(8)], chief.err.count("lost its state")
    for pipe in pipes:
        os.mkfifo(pipe)
    address = json.loads(chief.run.files.cat_file(f"{chief.run.root}/live.json"))["ps"]
    client = Process(["-c", HANG, address, *pipes], tmp_path, [sys.executable])
    try:
        chief.says("has stopped answering")
    finally:
        client.end()
    chief.says("lost its state", losses + 1)
    goes_on(chief)


def test_the_token_is_on_no_childs_command_line_and_in_no_other_file(chief):
    assert not any(TOKEN in " ".join(child.cmdline()) for child in chief.family())
    assert [
        path for path in chief.run.files.find(chief.run.root) if TOKEN.encode() in chief.run.files.cat_file(path)
    ] == [f"{chief.run.root}/token"]


def test_restarts_have_a_limit(start):
    process = start("train", "r", *SMALL, "--testers", 0)
    for death in range(MAX_RESTARTS + 1):
        process.says("Starting it again", death)
        process.child("worker 0").kill()
    assert f"has died {MAX_RESTARTS + 1} times" in process.finish(1).err


def test_a_full_disk_stops_no_training(start, run, tmp_path):
    needs_root()
    (disk := tmp_path / "log").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk], check=True)
    try:
        process = start("train", "r", *SMALL, "--checkpoint_seconds", 1)
        eventually(lambda: updates_seen(disk / "r"))
        while "Cannot write a checkpoint" not in process.err:  # thinning may free a little
            assert process.popen.poll() is None, process.err
            subprocess.run(f"cat /dev/zero >> {disk}/filler; sleep 0.2", shell=True, stderr=subprocess.DEVNULL)
        stuck = run("status", "r", "--json").json["updates"]
        (disk / "filler").unlink()
        eventually(lambda: stored_updates(RunFolder(str(disk / "r")))[-1] > stuck)
        process.popen.terminate()
        assert "damaged" not in process.finish().err + run("status", "r").err
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_kill_in_the_middle_of_a_checkpoint_leaves_the_others_whole(start, run, tmp_path):
    process = start(
        "train", "r", "--hidden", 1024, "--workers", 1, "--batch_size", 256, "--checkpoint_seconds", 0.1, "--testers", 0
    )
    partial, folder = tmp_path / "log/r/checkpoints/new.partial", RunFolder(str(tmp_path / "log" / "r"))
    eventually(lambda: len(stored_updates(folder)) > 1)
    chief = process.child("chief")
    while not (partial.exists() and chief.suspend() is None and partial.exists()):
        chief.resume()
        time.sleep(0.001)
    before = stored_updates(folder)[-1]
    chief.send_signal(signal.SIGKILL)
    eventually(lambda: stored_updates(folder)[-1] > before)
    process.popen.terminate()
    assert "damaged" not in process.finish().err + run("status", "r").err
    assert not partial.exists()
