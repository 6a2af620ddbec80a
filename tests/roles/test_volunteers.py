"""Volunteers at a real chief: honest ones, and a seeded fuzzer."""

import asyncio
import contextlib
import json
import re
import socket
import sys
import threading
import tomllib
import zlib

import numpy as np
import pytest
from support import FIXTURES, ROOT, SMALL, TINY, WARM_PYTHON, eventually, free_port, self_play_of, updates_seen

from tdleaf.agents.game_kinds import kind_of
from tdleaf.cluster.gate.client import GateClient
from tdleaf.cluster.gate.invitations import checked_name, invite
from tdleaf.cluster.gate.messages import framed, receive, send
from tdleaf.cluster.gate.sockets import Address
from tdleaf.cluster.rollouts import calls
from tdleaf.errors import Error, InputError
from tdleaf.nn.weights_file import decode_weights

FIELDS = list(calls.SendGames.__struct_fields__)
NAME = '<b>Zoë & "co"</b>'
# As on Windows with a light install: no TensorFlow, no fork, and none of the modules and calls that only Unix has.
AS_ON_WINDOWS = """
import multiprocessing, os, signal, sys
import filelock, psutil  # these choose their own way on each system
sys.modules.update(dict.fromkeys(("tensorflow", "jinja2", "resource", "termios", "pwd")))
del os.sched_getaffinity, os.geteuid, signal.SIGUSR1, signal.SIGHUP, signal.SIGQUIT
from tdleaf.system import processes
processes.CONTEXT = multiprocessing.get_context("spawn")
sys.modules["fcntl"] = None
from tdleaf.cli import main
main()
"""
LIGHT = [sys.executable, "-c", AS_ON_WINDOWS]
WITH_16_CORES = [
    sys.executable,
    "-c",
    "from tdleaf.system import processes; processes.usable_cores = lambda: 16; from tdleaf.cli import main; main()",
]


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
    eventually(
        lambda: re.search(r"[1-9][\d,]* positions played here, \d+% of the run's \| not rated yet", volunteer.err)
    )
    eventually(lambda: run("status", address, "--json", env=env).json["volunteers"][NAME] > first["volunteers"][NAME])
    assert [each["name"] for each in run("invite", "r", "--json").json["invitations"]] == [NAME]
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
    assert "make install" in run("tester", FIXTURES / "run-1", command=LIGHT, status=1).err
    assert "make install" in run("report", "r", command=LIGHT, status=1).err
    assert "a light install" in run("doctor", command=LIGHT).out


def test_the_check_that_the_workflow_runs_on_other_systems(run):
    assert "The light install works" in run(ROOT / "tests" / "light_check.py", command=[sys.executable]).out


def test_a_light_install_leaves_out_only_what_training_and_reports_need():
    def names(requirements):
        return {re.match(r"[\w-]+", line)[0] for line in requirements if not line.startswith("#")}

    full = names(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    light = names((ROOT / "requirements-light.txt").read_text().splitlines())
    assert full ^ light == {"tensorflow", "tensorflow-cpu", "jinja2"}


def test_the_manual_names_the_versions_of_python_that_an_install_takes():
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"]
    least, past = map(int, re.findall(r"3\.(\d+)", needed))
    assert f"Python 3.{least} to 3.{past - 1}" in (ROOT / "docs" / "volunteers.md").read_text()


@pytest.mark.parametrize("name", ["", " ", "a" * 41, "two\nlines", "\x1b[2J"])
def test_a_name_is_short_and_printable(name):
    with pytest.raises(InputError, match="printable characters"):
        checked_name(name)


async def honest_call(gate, positions=1):
    """An open connection, and a call with episodes that would be accepted on it."""
    stream, _ = await gate.dial("reception")
    settings = await reply_to(stream, calls.AskSettings(), calls.Settings)
    edition = await reply_to(stream, calls.AskWeights(0), calls.Edition)
    weights, config = decode_weights(zlib.decompress(edition.weights), ""), edition.config
    games = self_play_of("chess", seed=settings.seed).play(weights, config, positions)
    return stream, calls.SendGames([(0, edition.number)], 0, kind_of("chess").transcripts(config).write(games), 0)


async def reply_to(stream, call, kind):
    if call:
        await send(stream, call)
    while isinstance(reply := await receive(stream, kind | calls.Busy), calls.Busy):
        pass
    return reply


def test_a_cheat_is_named_loses_its_credit_and_stays_out_after_the_reception_has_died(start, run, tmp_path, address):
    chief = start("chief", "r", "--listen", address, *SMALL, "--workers", 0, "--testers", 0)
    chief.says("Training")
    gate = GateClient(Address.parse(address), invite(tmp_path / "log" / "r", "Eve"))

    async def send_twice():
        stream, call = await honest_call(gate, positions=3000)
        assert await reply_to(stream, call, calls.Receipt)
        await asyncio.to_thread(eventually, lambda: gate.ask().progress.volunteers.get("Eve"))
        return await reply_to(stream, call, calls.Receipt | calls.Refusal)

    async def come_back():
        return await reply_to((await gate.dial("reception"))[0], calls.AskSettings(), calls.Settings | calls.Refusal)

    assert "sent before" in asyncio.run(send_twice()).reason
    chief.says("Set Eve aside")
    eventually(lambda: "Eve" not in gate.ask().progress.volunteers)
    chief.child("reception 0").kill()
    chief.says("Starting it again")

    def is_refused():
        with contextlib.suppress(Error, EOFError, OSError):
            return asyncio.run(come_back())

    assert isinstance(eventually(is_refused), calls.Refusal)


def test_a_large_chief_shares_its_volunteers_out_among_receptions(start, tmp_path, address):
    chief = start("chief", "r", "--listen", address, *SMALL, "--workers", 0, "--testers", 0, command=WITH_16_CORES)
    chief.says("Training")
    ada, bob = (GateClient(Address.parse(address), invite(tmp_path / "log" / "r", name)) for name in ("Ada", "Bob"))

    async def send_games(gate):
        stream, call = await honest_call(gate, positions=1000)
        assert await reply_to(stream, call, calls.Receipt)

    def receptions():
        return sum("tdleaf: reception" in " ".join(child.cmdline()) for child in chief.family())

    for gate, expected in [(ada, 1), (ada, 1), (bob, 2)]:
        asyncio.run(send_games(gate))
        assert receptions() == expected
    eventually(lambda: (credits := ada.ask().progress.volunteers).get("Ada", 0) >= 2000 and credits.get("Bob"))


def test_a_game_that_cannot_be_played_again_gets_volunteers_only_by_a_flag(start, run, tmp_path, address):
    source = (ROOT / "examples" / "nim.py").read_text() + "\n\nclass Unsteady(Nim):\n    def moves(self, state):\n"
    (tmp_path / "nim.py").write_text(
        source + "        return sorted(super().moves(state), key=lambda m: hash(str(m)))\n"
    )
    game = ["--game", "nim.py:Unsteady"]
    evening = ["chief", "r", "--listen", address, *game, "--workers", 0, "--testers", 0, "--positions", 500]
    chief = start(*evening)
    chief.says("Training")
    assert "Volunteers are refused" in chief.err
    joining = {"env": {"TDLEAF_TOKEN": invite(tmp_path / "log" / "r", "Ada")}}
    assert "takes no volunteers" in run("worker", address, *game, "--workers", 1, status=2, **joining).err
    chief.end()

    chief = start(*evening, "--allow_unchecked_volunteers")
    run("worker", address, *game, "--workers", 1, **joining)
    assert "taken on trust" in chief.finish().err


IMPATIENT = "from tdleaf.cluster.gate import sockets; sockets.SILENCE_SECONDS = 7; from tdleaf import cli; cli.main()"


def test_a_volunteer_dials_again_when_a_relay_has_lost_the_chiefs_end(start, tmp_path, address):
    def carry(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)

    def relay():
        with contextlib.suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(("127.0.0.1", Address.parse(address).port))
                links.append(ends)
                for way in (ends, ends[::-1]):
                    threading.Thread(target=carry, args=way, daemon=True).start()

    chief = start("chief", "r", "--listen", address, *TINY, "--workers", 0, "--testers", 0)
    chief.says("Training")
    folder, links = tmp_path / "log" / "r", []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, daemon=True).start()
        words = ["worker", f"127.0.0.1:{listener.getsockname()[1]}", "--workers", 1, "--wait_seconds", "inf"]
        start("-c", IMPATIENT, *words, command=WARM_PYTHON, env={"TDLEAF_TOKEN": invite(folder, "Ada")})
        chief.says("joined from Ada")
        for _, chiefs_end in list(links):
            chiefs_end.shutdown(socket.SHUT_RDWR)
        chief.says("joined from Ada", times=2)


def flipped(data, generator):
    data = bytearray(data)
    data[generator.integers(len(data))] ^= 1 << generator.integers(8)
    return bytes(data)


def fuzzed(call, generator):
    def changed(**fields):
        return framed({"type": "SendGames"} | {name: getattr(call, name) for name in FIELDS} | fields)

    whole, number = framed(call), [-1, 1, 63, 64, 2**63 - 1, 1e300, None, "0"][generator.integers(8)]
    line, cut = whole.partition(b"\n")[0], generator.integers(1, len(whole))
    return [
        whole[:cut],
        line[: cut % len(line)] + b"\n",
        flipped(whole, generator) + bytes(100_000),  # for a size that has grown
        generator.bytes(cut) + b"\n",
        b'{"a":' + b"[" * generator.choice([50_000, 100_000]) + b"\n",
        b'{"sizes": {"transcript": 4000000000}}\n' + bytes(100_000),
        changed(transcript=zlib.compress(flipped(zlib.decompress(call.transcript), generator))),
        changed(transcript=zlib.compress(bytes(10**7))),
        changed(**{generator.choice(FIELDS): number}),
        framed(calls.Guest("local", "chief", is_local=True)),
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
                await asyncio.wait_for(reply_to(stream, None, calls.Receipt | calls.Refusal), 60 * (number % 10) + 1)
            )
        except TimeoutError:
            return None
        finally:
            stream[1].transport.abort()

    async def fuzz_the_gate(token):
        gate = GateClient(Address.parse(address), token)
        hello = json.dumps({"wants": "reception", "invitation": token[-32:], "host": "h", "protocol": 4}).encode()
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
    assert "Set fuzzer 5 aside, because it sent a message of 4,000,000,038 bytes" in chief.err

    async def after():
        stream, call = await honest_call(GateClient(Address.parse(address), invite(folder, "Ada")))
        return await reply_to(stream, call, calls.Receipt)

    assert asyncio.run(after())
    so_far = updates_seen(folder)
    eventually(lambda: updates_seen(folder) > so_far)
    chief.popen.terminate()
    assert "Starting it again" not in chief.finish().err and "stalled" not in chief.err
