"""Faults on one host. Each test has a run of its own."""

import contextlib
import json
import os
import re
import signal
import sys
import time
from pathlib import Path

import pytest
from support import TINY, TOKEN, WITH_TOKEN, eventually, free_port, is_alive, program, updates_seen

from tdleaf.cluster.gate.client import GateClient
from tdleaf.cluster.gate.sockets import Address
from tdleaf.errors import Error
from tdleaf.host.supervisor import MAX_RESTARTS
from tdleaf.runs.checkpoints import stored_updates
from tdleaf.runs.folder import RunFolder


@pytest.fixture
def chief(start, tmp_path, request):
    """A test may give the number of testers as this fixture's parameter."""
    address = Address("127.0.0.1", free_port())
    flags = ["--listen", address, "--ps", 2, "--checkpoint_seconds", 5, "--minutes", "inf"]
    flags += ["--testers", getattr(request, "param", 0)]
    process = start("chief", "r", *TINY, *flags, env={"TDLEAF_TOKEN": TOKEN})
    process.run, process.gate = RunFolder(tmp_path / "log" / "r"), GateClient(address, TOKEN)
    eventually(lambda: updates(process))
    process.give_way()
    yield process
    process.popen.terminate()
    process.finish()


def updates(chief):
    """Waits while the gate does not answer, or has no progress to show."""

    def progress():
        with contextlib.suppress(Error):
            return chief.gate.ask().progress

    return eventually(progress).updates


def goes_on(chief):
    """Returns each count of updates that was seen meanwhile."""
    seen = [eventually(lambda: updates(chief))]
    eventually(lambda: seen.append(updates(chief)) or (len(set(seen)) > 2 and seen[-1] > seen[0]))
    return seen


@pytest.mark.parametrize("chief", [1], indirect=True)
def test_a_killed_process_is_started_again_and_nothing_is_rolled_back(chief):
    for name in ("worker 0", "tester 0", "chief", "gate"):
        before, victim = updates(chief), chief.child(name)
        victim.kill()
        chief.says(f"The {name} was killed by signal 9. Starting it again.")
        seen = [before, *goes_on(chief)]
        assert seen == sorted(seen)
        assert chief.child(name).pid != victim.pid
    assert "lost its state" not in chief.err


def test_a_stopped_ps_is_waited_for_aloud(chief):
    before, victim = updates(chief), chief.child("ps 0")
    victim.suspend()
    chief.says("Waiting for the ps at 127.0.0.1")
    victim.resume()
    seen = [before, *goes_on(chief)]
    assert seen == sorted(seen)


def test_a_host_outlasts_a_suspended_worker_and_follows_its_chief_to_another_run(start, run):
    """The second run has another network and more ps tasks, so the host needs new memory and a new tunnel."""
    address = Address("127.0.0.1", free_port())
    flags = ["--game", "tictactoe", "--listen", address, "--workers", 0, "--testers", 0]
    first = start("chief", "first", *flags, "--hidden", 8, env=WITH_TOKEN)
    first.gate, host = GateClient(address, TOKEN), start("worker", address, "--workers", 2, env=WITH_TOKEN)
    first.says("joined")
    for name in ("worker 0", "worker 1"):
        goes_on(first)
        (victim := host.child(name)).suspend()
        goes_on(first)
        victim.resume()

    family = first.family()
    first.popen.kill()
    eventually(lambda: not any(map(is_alive, family)))
    run("chief", "second", *flags, "--hidden", 16, "--ps", 3, "--positions", 3000, env=WITH_TOKEN)
    assert "Joining the run second" in host.finish().err
    status = run("status", "second", "--json").json
    assert status["positions"] >= 3000
    assert (status["updates"] > 0, status["refused"]["superseded"]) == (True, 0)


def test_training_goes_on_while_the_chief_is_stopped(start):
    process = start("train", "r", *TINY, "--testers", 0, "--verbose")

    def last_update():
        return int(re.findall(r"update (\d+) ", f"update 0 {process.out}")[-1])

    eventually(last_update)
    process.child("chief").suspend()
    stopped_at = last_update()
    eventually(lambda: last_update() > stopped_at + 20)
    process.child("chief").resume()
    process.popen.terminate()
    assert int(re.search(r"r: ([\d,]+) updates", process.finish().out)[1].replace(",", "")) > stopped_at + 20


@pytest.mark.parametrize("chief", [1], indirect=True)
def test_a_killed_ps_goes_back_only_to_the_last_checkpoint(chief):
    for losses, name in enumerate(("ps 0", "ps 1"), 1):
        saved = eventually(lambda: stored_updates(chief.run)[-1])
        chief.child(name).kill()
        chief.says("lost its state", losses)
        assert int(chief.err.rpartition("Going back to update ")[2].partition(".")[0]) >= saved
        assert min(goes_on(chief)) >= saved


HANG = """
import sys, tensorflow as tf
with tf.Graph().as_default(), tf.compat.v1.Session("grpc://" + sys.argv[1]) as session:
    fed = {tf.compat.v1.placeholder(tf.string, []): pipe for pipe in sys.argv[2:]}  # constants would be folded
    session.run([tf.io.read_file(name) for name in fed], fed)
"""


def inside(namespaces):
    flags = [f"--{kind}={path}" for kind, path in zip(("net", "user"), reversed(namespaces), strict=False)]
    return [program("nsenter"), "--preserve-credentials", *flags] if flags else []


def test_a_ps_that_hangs_is_replaced(chief, start, tmp_path):
    """Each of its threads is made to open a pipe that nobody writes to."""
    pipes, losses = [tmp_path / f"pipe{number}" for number in range(8)], chief.err.count("lost its state")
    for pipe in pipes:
        os.mkfifo(pipe)
    live = json.loads(chief.run.read("live.json"))
    client = start("-c", HANG, live["ps"], *pipes, command=[*inside(live["namespaces"]), sys.executable])
    try:
        chief.says("has stopped answering")
    finally:
        client.end()
    chief.says("lost its state", losses + 1)
    goes_on(chief)


def test_the_token_is_on_no_command_line_and_in_no_other_file(chief):
    assert not any(TOKEN in " ".join(child.cmdline()) for child in [chief.popen, *chief.family()])
    assert TOKEN.encode() not in chief.run.read("live.json")  # only a live run has this file
    chief.popen.terminate()  # a live run also renames its files while they are being listed
    chief.finish()
    files = [path for path in Path(chief.run.root).rglob("*") if path.is_file()]
    assert [path.name for path in files if TOKEN.encode() in path.read_bytes()] == ["token"]


def test_restarts_have_a_limit_and_then_a_last_checkpoint_is_written(start, tmp_path):
    process = start("train", "r", *TINY, "--testers", 0, "--checkpoint_seconds", 1000)
    seen = eventually(lambda: updates_seen(tmp_path / "log" / "r"))
    for death in range(MAX_RESTARTS + 1):
        process.says("Starting it again", death)
        process.child("worker 0").kill()
    assert f"has died {MAX_RESTARTS + 1} times" in process.finish(1).err
    assert stored_updates(RunFolder(tmp_path / "log" / "r"))[-1] >= seen


def test_a_kill_in_the_middle_of_a_checkpoint_leaves_the_others_whole(start, run, tmp_path):
    process = start(
        "train", "r", "--hidden", 1024, "--workers", 1, "--batch_size", 256, "--checkpoint_seconds", 0.1, "--testers", 0
    )
    partial, folder = tmp_path / "log/r/checkpoints/new.partial", RunFolder(str(tmp_path / "log" / "r"))
    eventually(lambda: len(stored_updates(folder)) > 1)
    chief = process.child("chief")
    deadline = time.monotonic() + 90
    while not (partial.exists() and chief.suspend() is None and partial.exists()):
        assert time.monotonic() < deadline, "no checkpoint was caught half written"
        chief.resume()
        time.sleep(0.001)
    before = stored_updates(folder)[-1]
    chief.send_signal(signal.SIGKILL)
    eventually(lambda: stored_updates(folder)[-1] > before)
    process.popen.terminate()
    assert "damaged" not in process.finish().err + run("status", "r").err
    assert not partial.exists()
