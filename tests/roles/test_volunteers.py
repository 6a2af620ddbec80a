"""Volunteers at a real chief: honest ones, and a seeded fuzzer."""

import asyncio
import json
import re
import sys
import tomllib
import zlib

import numpy as np
import pytest
from support import ROOT, SMALL, eventually, free_port, self_play_of, updates_seen

from tdleaf.agents.game_kinds import kind_of
from tdleaf.cluster.gate.client import GateClient
from tdleaf.cluster.gate.invitations import checked_name, invite
from tdleaf.cluster.gate.sockets import Address
from tdleaf.cluster.protocol import encode
from tdleaf.cluster.rollouts import calls
from tdleaf.errors import InputError
from tdleaf.nn.weights_file import decode_weights

FIELDS = list(calls.SendEpisodes.__struct_fields__)
NAME = '<b>Zoë & "co"</b>'
# As on Windows with a light install: no TensorFlow, no fork, and none of the modules and calls that only Unix has.
AS_ON_WINDOWS = """
import multiprocessing, os, sys
import filelock, psutil  # these choose their own way on each system
sys.modules.update(dict.fromkeys(("tensorflow", "matplotlib", "jinja2", "resource", "termios", "pwd")))
del os.sched_getaffinity, os.geteuid
from tdleaf.system import processes
processes.CONTEXT = multiprocessing.get_context("spawn")
sys.modules["fcntl"] = None
from tdleaf.cli import main
main()
"""
LIGHT = [sys.executable, "-c", AS_ON_WINDOWS]


@pytest.fixture
def address():
    return f"127.0.0.1:{free_port()}"


def test_a_light_volunteer_is_credited_stays_for_the_next_evening_and_can_be_sent_away(start, run, tmp_path, address):
    evening = ["chief", "r", "--listen", address, *SMALL, "--workers", 0, "--testers", 0]
    chief = start(*evening, "--positions", 20_000)
    chief.says("Training")
    env = {"TDLEAF_TOKEN": run("invite", "r", NAME, "--json").json["token"]}
    assert "invited already" in run("invite", "r", NAME, status=2).err
    assert "for `tdleaf worker` only" in run("tester", address, env=env, status=2).err
    assert not [child for child in chief.family() if "trainer" in " ".join(child.cmdline())]
    volunteer = start("worker", address, "--workers", 1, "--wait_seconds", "inf", command=LIGHT, env=env)
    volunteer.says("Joining")
    assert re.search(r"r: [1-9]\d* updates", chief.finish().out)
    first = run("status", "r", "--json").json
    assert first["volunteers"][NAME] >= first["positions"] >= 20_000

    volunteer.says("The run has ended")
    chief = start(*evening, "--new_token")
    chief.says(f"1 worker joined from {NAME}")
    assert volunteer.child("worker 0").nice() >= 10
    eventually(lambda: re.search(r"[1-9][\d,]* positions \| \d+% of the run \| not rated yet", volunteer.err))
    eventually(lambda: run("status", address, "--json", env=env).json["volunteers"][NAME] > first["volunteers"][NAME])
    run("invite", "r", NAME, "--revoke")
    assert "has been withdrawn" in volunteer.finish(2).err
    chief.popen.terminate()
    chief.finish()
    assert NAME in run("status", "r").out
    assert "&lt;b&gt;Zoë &amp;" in (tmp_path / "log" / "r" / "report.html").read_text()
    assert env["TDLEAF_TOKEN"][-32:] not in chief.out + chief.err + volunteer.err
    assert "has no invitation" in run("invite", "r", NAME, "--revoke", status=2).err


def test_a_light_install_plays_and_says_how_to_get_tensorflow(run):
    assert run("match", "default", "random", "--games", 2, "--nodes", 200, "--json", command=LIGHT).json["wins"] == 2
    assert "bestmove" in run("uci", command=LIGHT, text="position startpos\ngo depth 3\n").out
    assert "make install" in run("train", "r", command=LIGHT, status=1).err
    assert "make install" in run("report", "r", command=LIGHT, status=1).err
    assert "a light install" in run("doctor", command=LIGHT).out


def test_the_check_that_the_workflow_runs_on_other_systems(run):
    assert "The light install works" in run(ROOT / "tests" / "light_check.py", command=[sys.executable]).out


def test_a_light_install_leaves_out_only_what_training_and_reports_need():
    def names(requirements):
        return {re.match(r"[\w-]+", line)[0] for line in requirements if not line.startswith("#")}

    full = names(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    light = names((ROOT / "requirements-light.txt").read_text().splitlines())
    assert full ^ light == {"tensorflow", "tensorflow-cpu", "matplotlib", "jinja2"}


@pytest.mark.parametrize("name", ["", " ", "a" * 41, "two\nlines", "\x1b[2J"])
def test_a_name_is_short_and_printable(name):
    with pytest.raises(InputError, match="printable characters"):
        checked_name(name)


async def honest_call(gate):
    """An open connection, and a call with episodes that would be accepted on it."""
    stream, _ = await gate.dial("reception")
    await calls.write(stream, calls.AskWeights(0))
    edition = await calls.read(stream, calls.Edition)
    weights, config = decode_weights(zlib.decompress(edition.weights), ""), edition.config
    episodes = self_play_of("chess", weights).play(weights, config, 1)
    return stream, calls.SendEpisodes(0, edition.number, kind_of("chess").transcripts(config).write(episodes), 0)


def framed(data):
    return len(data).to_bytes(4, "little") + data


def flipped(data, generator):
    data = bytearray(data)
    data[generator.integers(len(data))] ^= 1 << generator.integers(8)
    return bytes(data)


def fuzzed(call, generator):
    def changed(**fields):
        return framed(encode({"type": "SendEpisodes"} | {name: getattr(call, name) for name in FIELDS} | fields))

    whole, number = encode(call), [-1, 1, 63, 64, 2**63 - 1, 1e300, None, "0"][generator.integers(8)]
    cut = generator.integers(1, len(whole))
    return [
        framed(whole)[:cut],
        framed(whole[:cut]),
        framed(flipped(whole, generator)),
        framed(generator.bytes(cut)),
        framed(b"\x91" * 100_000),
        (2**32 - 1).to_bytes(4, "little") + bytes(100_000),
        changed(transcript=zlib.compress(flipped(zlib.decompress(call.transcript), generator))),
        changed(transcript=zlib.compress(bytes(10**7))),
        changed(**{generator.choice(FIELDS): number}),
        framed(encode(calls.Guest("local", "chief", is_local=True))),
    ]


def test_a_fuzzer_neither_crashes_nor_stalls_the_chief(start, run, tmp_path, address):
    folder = tmp_path / "log" / "r"
    chief = start("chief", "r", "--listen", address, *SMALL, "--testers", 0)
    chief.says("positions/s")

    async def fuzz(number):
        generator = np.random.default_rng(number)
        gate = GateClient(Address.parse(address), invite(folder, f"fuzzer {number}"))
        stream, call = await honest_call(gate)
        stream[1].write(fuzzed(call, generator)[number % 10])
        try:
            return type(
                await asyncio.wait_for(calls.read(stream, calls.Receipt | calls.Refusal), 60 * (number % 10) + 1)
            )
        except TimeoutError:
            return None
        finally:
            stream[1].transport.abort()

    async def fuzz_the_gate(token):
        gate = GateClient(Address.parse(address), token)
        hello = json.dumps({"wants": "reception", "invitation": token[-32:], "host": "h", "protocol": 3}).encode()
        for number in range(60):
            stream = await gate._secure(await gate._connect())
            stream[1].write(flipped(hello, np.random.default_rng(number))[: 200 - 3 * number] * (1 + number % 2 * 999))
            await asyncio.sleep(0.01)
            stream[1].transport.abort()

    async def all_of_it():
        await fuzz_the_gate(invite(folder, "greeter"))
        return [
            reply for first in range(0, 120, 20) for reply in await asyncio.gather(*map(fuzz, range(first, first + 20)))
        ]

    replies = asyncio.run(all_of_it())
    assert replies[::10] == [None] * 12  # the rest of a message that is cut short may yet come
    assert all(replies[kind::10] == [calls.Refusal] * 12 for kind in (1, 3, 4, 5, 7, 9))
    assert "Set fuzzer 5 aside, because it sent a message of 4,294,967,295 bytes" in chief.err

    async def after():
        stream, call = await honest_call(GateClient(Address.parse(address), invite(folder, "Ada")))
        await calls.write(stream, call)
        return await calls.read(stream, calls.Receipt)

    assert asyncio.run(after())
    so_far = updates_seen(folder)
    eventually(lambda: updates_seen(folder) > so_far)
    chief.popen.terminate()
    assert "Starting it again" not in chief.finish().err and "stalled" not in chief.err
