"""Three hosts in network namespaces, each with a folder of its own."""

import json
import os
import re
import shlex
import subprocess
import sys
import time

import pytest
from namespaces import Hosts
from support import (
    ROOT,
    SMALL,
    TDLEAF,
    TINY,
    TOKEN,
    WARM_PYTHON,
    eventually,
    needs_root,
    program,
    records,
    updates_seen,
)

CHIEF = "10.77.0.1:2222"


@pytest.fixture
def hosts(monkeypatch):
    needs_root()
    monkeypatch.setenv(
        "PATH", os.pathsep.join([os.environ["PATH"], *(os.path.dirname(program(name)) for name in ("ip", "nft"))])
    )
    with Hosts(3) as hosts:
        yield hosts


@pytest.fixture
def on(hosts, start, tmp_path):
    def on(host, *words, **options):
        (tmp_path / str(host)).mkdir(exist_ok=True)
        return start(*words, network=hosts.path(host), cwd=tmp_path / str(host), **options)

    return on


def listening_ports(hosts, host):
    """All that another user of the host could connect to."""
    lines = subprocess.run([*hosts.on(host), "ss", "-Hltn"], capture_output=True, text=True, check=True).stdout
    return [int(line.split()[3].rpartition(":")[2]) for line in lines.splitlines()]


def manual_commands():
    """The commands of the manual's page, by their second word."""
    lines = re.findall(r"^tdleaf .*", (ROOT / "docs" / "machines.md").read_text(), re.MULTILINE)
    return {words[0]: words for words in reversed([shlex.split(line, comments=True)[1:] for line in lines])}


def test_the_manual_then_a_partition_and_the_loss_of_the_chiefs_host(hosts, on, tmp_path):
    manual, folder = manual_commands(), tmp_path / "0" / "log" / "big"
    (tmp_path / "0").mkdir()
    (tmp_path / "0" / "starts.pgn").write_text("1. e4 e5 2. Nf3 Nc6 3. Bb5 a6 *")
    lean = [*SMALL, "--workers", 0, "--testers", 0, "--checkpoint_seconds", 2]
    chief = on(0, *manual["chief"], *lean, "--start_positions", "starts.pgn")
    pasted = shlex.split(eventually(lambda: chief.out))[1:]
    assert pasted == ["worker", CHIEF, "--token_file", str(folder / "token")]
    assert (folder / "token").read_text().strip() not in chief.out + chief.err
    chief.says("no worker is connected")

    def as_in_manual(host, name, *more):
        return on(host, *(word.replace("192.168.1.20", "10.77.0.1") for word in manual[name][:2]), *pasted[2:], *more)

    proxy = dict.fromkeys(("http_proxy", "https_proxy"), "http://127.0.0.1:9")
    worker, tester = on(1, *pasted, "--workers", 1, command=TDLEAF, env=proxy), as_in_manual(2, "tester")
    for news in ("1 worker joined from", "1 tester joined from", "Rated big@"):
        chief.says(news)
    tester.child("tester 0").suspend()  # it would only use the CPU from here on
    worker.give_way()
    status = as_in_manual(2, "status", "--json").finish().json
    assert (status["workers"], len(status["hosts"]), status["networks"][0]["name"]) == (1, 2, "main")
    assert "takes workers" in as_in_manual(2, "doctor").finish().out
    ps_port = json.loads((folder / "live.json").read_text())["ps"].split(":")[1]
    for host, address in ((1, "10.77.0.1"), (0, "127.0.0.1")):
        assert "refused the connection" in on(host, "doctor", f"{address}:{ps_port}").finish(1).err
    assert [listening_ports(hosts, host) for host in range(3)] == [[2222], [], []]
    assert "token is not that of" in on(1, "worker", CHIEF, env={"TDLEAF_TOKEN": TOKEN}).finish(2).err
    assert "plays chess, not connect4" in on(1, *pasted, "--game", "connect4").finish(2).err
    assert "--mode replay" in on(1, "trainer", *pasted[1:]).finish(2).err
    assert "Port 2222 is already in use" in on(0, "chief", "other").finish(2).err

    with hosts.dropping(0, 1):
        cut = time.monotonic()
        assert "packets are dropped" in on(1, "doctor", *pasted[1:]).finish(1).err
        worker.says(f"Waiting for the ps at {CHIEF}")
        chief.says("1 worker left from")
        time.sleep(max(cut + 20 - time.monotonic(), 0))
        stalled = updates_seen(folder)
    eventually(lambda: updates_seen(folder) > stalled + 20)
    counts = [record["updates"] for record in records(folder, "progress")]
    assert counts == sorted(counts)

    chief.end()
    (tmp_path / "0" / "starts.pgn").unlink()
    again = on(0, *manual["chief"], *lean, "--positions", 10_000)
    assert again.finish().out.startswith(chief.out)  # the same line to paste
    assert int(re.search(r"Resuming from update (\d+)", again.err)[1]) >= stalled
    worker.finish(), tester.finish()
    assert list((tmp_path / "1").iterdir()) == []


def test_train_has_no_port_that_another_user_could_reach(hosts, on):
    on(0, "train", "r", *SMALL, "--testers", 0, "--minutes", "inf").says("positions/s")
    assert listening_ports(hosts, 0) == []


def test_the_classic_start_in_any_order(hosts, on, tmp_path):
    def classic(host, script, listed, *more, token=TOKEN):
        return on(host, ROOT / script, "r", *listed, *more, command=WARM_PYTHON, env={"TDLEAF_TOKEN": token})

    listed = ["10.77.0.1", "10.77.0.2", "10.77.0.2"]
    worker, tester = classic(1, "worker_train_distributed.py", listed, "--workers", 1), classic(1, "tester.py", listed)
    worker.says(f"Waiting for the chief at {CHIEF}")
    chief = classic(0, "chief.py", listed, *TINY)
    chief.says("1 worker joined from")
    chief.says("Rated r@")
    assert "need a shared secret" in classic(1, "tester.py", listed, token="").finish(2).err
    assert "token is not that of" in classic(1, "tester.py", listed, token=TOKEN * 2).finish(2).err
    assert "does not list this host, 10.77.0.3" in classic(2, "tester.py", hosts.addresses).finish(2).err
    chief.says("Refused 10.77.0.3")
    assert on(1, "status", CHIEF, "--json", env={"TDLEAF_TOKEN": TOKEN}).finish().json["workers"] == 2
    chief.popen.terminate()
    chief.finish(), worker.finish(), tester.finish()
    assert updates_seen(tmp_path / "0" / "log" / "r") > 0


def test_a_custom_game_is_imported_only_when_named_and_a_trainer_joins(on):
    game, token = ["--game", f"{ROOT}/examples/nim.py:Nim"], {"env": {"TDLEAF_TOKEN": TOKEN}}
    chief = on(
        0,
        "chief",
        "r",
        *game,
        "--mode",
        "replay",
        "--workers",
        0,
        "--trainers",
        0,
        "--testers",
        0,
        "--positions",
        5000,
        **token,
    )
    assert "Name its file with --game" in on(1, "worker", CHIEF, **token).finish(2).err
    members = [on(1, "worker", CHIEF, *game, "--workers", 1, **token), on(2, "trainer", CHIEF, *game, **token)]
    assert re.search(r"r: [1-9][\d,]* updates", chief.finish().out)
    assert all("The run has ended" in member.finish().err for member in members)
    assert TOKEN not in chief.out + chief.err


def test_a_classic_start_on_one_host_needs_no_token(on):
    here = ["r", *["127.0.0.1"] * 3]
    worker = on(0, *here, "--workers", 1, command=[sys.executable, ROOT / "worker_train_distributed.py"])
    on(0, ROOT / "chief.py", *here, *TINY, "--workers", 0, "--positions", 2000, command=WARM_PYTHON).finish()
    assert "The run has ended" in worker.finish().err


# Prints the ports that say anything to a client of HTTP/2, as a ps does, or that take it through to one.
PROBE = """
import contextlib, os, socket, sys, encodings.idna
os.setuid(int(sys.argv[1]))
for port in sys.argv[3:]:
    with contextlib.suppress(OSError), socket.create_connection((sys.argv[2], int(port)), 1) as connection:
        connection.settimeout(3)
        connection.sendall(b"PRI * HTTP/2.0\\r\\n\\r\\nSM\\r\\n\\r\\n")
        if connection.recv(9):
            print(port)
"""


def test_without_a_namespace_only_the_same_user_on_the_same_host_gets_an_answer(hosts, on):
    def answering(asker, user, host):
        address = "127.0.0.1" if asker == host else hosts.addresses[host]
        ports = set(listening_ports(hosts, host)) - {2222}
        return on(asker, "-c", PROBE, user, address, *ports, command=[sys.executable]).finish().out.split()

    env = {"TDLEAF_ISOLATION": "off", "TDLEAF_TOKEN": TOKEN}
    chief = on(0, "chief", "r", *TINY, "--ps", 2, "--workers", 0, "--testers", 0, env=env)
    worker = on(1, "worker", CHIEF, "--workers", 1, env=env)
    chief.says("1 worker joined")
    eventually(lambda: re.search(r"[1-9][\d,]* positions/s", chief.err))
    worker.give_way()
    assert [len(answering(host, 0, host)) for host in (0, 1)] == [2, 2]  # the guard's fronts, and the tunnel's
    assert [answering(host, 65534, host) for host in (0, 1)] == [[], []]
    assert answering(1, 0, 0) == []


def test_four_workers_behind_a_slow_link_keep_training_in_replay_mode(hosts, on, tmp_path):
    for host, device in ((1, "eth0"), ("switch", "port1")):
        hosts.run(host, f"tc qdisc add dev {device} root tbf rate 2mbit burst 16kb latency 400ms")
    token = {"env": {"TDLEAF_TOKEN": TOKEN}}
    chief = on(
        0, "chief", "r", "--mode=replay", "--workers=0", "--testers=0", "--positions=30000", "--minutes=5", **token
    )
    worker = on(1, "worker", CHIEF, "--workers", 4, **token)
    chief.finish()
    assert records(tmp_path / "0" / "log" / "r", "progress")[-1]["positions"] >= 30_000
    assert "The run has ended" in worker.finish().err
