"""Measures a run that only volunteers feed.

`learning` trains with a volunteer of two workers, and plays the result against a run of two workers. It prints the
traffic, and what each of the chief's processes spends for a volunteer's core.
`replays` times the referee against the games that it checks.
`cheats` trains with one honest volunteer, once alone and once beside three cheats, and plays the two results.
Flags that the script does not know go to the chief.
"""

import argparse
import asyncio
import collections
import contextlib
import itertools
import os
import sys
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from common import TDLEAF, parser, report_match, tdleaf_json, trained

from tdleaf.agents import schedule
from tdleaf.agents.experience import TRANSCRIPT_POSITIONS
from tdleaf.agents.game_kinds import kind_of
from tdleaf.cluster.gate.client import GateClient
from tdleaf.cluster.gate.messages import receive, send
from tdleaf.cluster.gate.sockets import Address, free_ports
from tdleaf.cluster.rollouts import calls, referee
from tdleaf.config.settings import Config
from tdleaf.errors import Error
from tdleaf.matches.players import bundled
from tdleaf.nn.weights_file import decode_weights

FORGED_SHARE, HONEST_MESSAGES = 0.1, 3


@contextlib.contextmanager
def chief_of(runs_dir: str, name: str, *flags: str) -> Iterator[tuple[psutil.Popen, Address]]:
    address = Address("127.0.0.1", free_ports(1)[0])
    words = [
        "chief",
        name,
        "--runs_dir",
        runs_dir,
        "--listen",
        str(address),
        "--workers",
        "0",
        "--testers",
        "0",
        *flags,
    ]
    with psutil.Popen([*TDLEAF, *words], stdout=sys.stderr) as chief:
        while not Path(runs_dir, name, "live.json").exists():
            if chief.poll() is not None:
                raise SystemExit("The chief did not start.")
            time.sleep(0.1)
        yield chief, address


def invitation(runs_dir: str, run: str, name: str) -> str:
    return tdleaf_json("invite", run, name, "--runs_dir", runs_dir)["token"]


def joining(address: object, token: str, workers: int) -> psutil.Popen:
    words = ["worker", str(address), "--workers", str(workers)]
    return psutil.Popen([*TDLEAF, *words], env=os.environ | {"TDLEAF_TOKEN": token})


def cpu_by_title(*commands: psutil.Process) -> collections.Counter[str]:
    seconds = collections.Counter[str]()
    for child in (child for command in commands for child in command.children()):
        seconds[" ".join(child.cmdline()).strip().rstrip(" 0123456789")] += sum(child.cpu_times()[:2])
    return seconds


async def volunteer_through_a_meter(chief: psutil.Process, address: Address, token: str) -> None:
    carried = collections.Counter[str]()

    async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, way: str) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                carried[way] += len(data)
                writer.write(data)

    async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, requests = await asyncio.open_connection(address.host, address.port)
        await asyncio.gather(copy(reader, requests, "up"), copy(answers, writer, "down"))

    port = (await asyncio.start_server(carry, "127.0.0.1", 0)).sockets[0].getsockname()[1]
    samples = []
    with joining(f"127.0.0.1:{port}", token, workers=2) as worker, contextlib.suppress(psutil.Error):
        while worker.poll() is None:
            samples.append((cpu_by_title(chief, worker), carried.copy()))
            await asyncio.sleep(1)
    first, last = samples[len(samples) // 5], samples[-len(samples) // 5]  # without the start and the end
    seconds, traffic = last[0] - first[0], last[1] - first[1]
    core_seconds = seconds.pop("tdleaf: worker")
    print({way: f"{8e-6 * size / core_seconds:.2f} Mbit/s a core" for way, size in traffic.items()})
    for title, own in seconds.most_common():
        print(f"{title} spends {own / core_seconds:.1%} of what the volunteer spends")


def learning(options: argparse.Namespace, flags: list[str]) -> None:
    budget = ["--positions", str(options.positions), *flags]
    with chief_of(options.runs_dir, "volunteers", *budget) as (chief, address):
        asyncio.run(volunteer_through_a_meter(chief, address, invitation(options.runs_dir, "volunteers", "Ada")))
    if options.games:
        two = trained(options.runs_dir, "two", *budget, "--workers", 2, "--testers", 0)
        report_match(
            f"{options.runs_dir}/volunteers@latest", f"{two}@latest", "--nodes", 1000, "--games", options.games
        )


def replays(options: argparse.Namespace, _: list[str]) -> None:
    chess, weights = kind_of("chess"), bundled("reference").weights
    config, record = schedule.scheduled(schedule.for_new_run(Config()), 0), referee.Record()
    self_play, checker, seconds = chess.self_play(0), referee.Referee(config, None), np.zeros(2)
    for _ in range(options.positions // TRANSCRIPT_POSITIONS + 1):
        conditions = referee.Conditions(seed=0, first_game=self_play.next_game, config=config, weights=weights)
        began = time.process_time()
        games = self_play.play(weights, config, TRANSCRIPT_POSITIONS)
        played = time.process_time()
        checker.check(games, conditions, record)
        seconds += (played - began, time.process_time() - played) if conditions.first_game else 0
    print(f"Playing games again takes {seconds[1] / seconds[0]:.1%} of the time that playing them took.")


async def cheat(gate: GateClient, kind: str) -> None:
    """It plays honestly at first, to get past the checks on newcomers."""

    async def ask(call: calls.Call) -> Any:
        await send(stream, call)
        while isinstance(reply := await receive(stream, replies), calls.Busy):
            pass
        return reply

    replies = calls.Settings | calls.Edition | calls.Receipt | calls.Refusal | calls.Busy
    stream, chess, generator = (await gate.dial("reception"))[0], kind_of("chess"), np.random.default_rng()
    self_play, edition = chess.self_play((await ask(calls.AskSettings())).seed), await ask(calls.AskWeights(0))
    weights, transcripts = decode_weights(zlib.decompress(edition.weights), ""), chess.transcripts(edition.config)
    first_game, forged_positions = 0, 0
    for number in itertools.count():
        is_honest = number < HONEST_MESSAGES
        if is_honest or kind != "repeated":
            config = edition.config.changed({"epsilon": float(kind == "random" and not is_honest)})
            games = self_play.play(weights, config, TRANSCRIPT_POSITIONS)
        forged_share = 0 if is_honest else FORGED_SHARE if kind == "partly forged" else 1
        forged = np.repeat(generator.random(len(games)) < forged_share, games.lengths)
        if kind != "repeated":
            games.plies["score"][forged], games.plies["leaf_static"][forged] = 12345, 1
        call = calls.SendGames([(0, edition.number)], first_game, transcripts.write(games), 0)
        if isinstance(await ask(call), calls.Refusal):
            return print(f"The cheat with {kind} games was caught after {forged_positions:,} forged positions.")
        first_game += len(games)
        forged_positions += forged.sum()


async def cheat_late(gates: dict[str, GateClient], positions: int) -> None:
    """The run has little time left to recover."""
    while not (status := (await gates["random"].dial("status"))[1].progress) or status.positions < 0.8 * positions:
        await asyncio.sleep(1)
    for kind, gate in gates.items():
        with contextlib.suppress(EOFError, OSError, Error):  # the run may end first
            await cheat(gate, kind)


def cheats(options: argparse.Namespace, flags: list[str]) -> None:
    runs_dir, results = options.runs_dir, []
    for seed in range(options.seeds):
        names = {f"cheated-{seed}": ("random", "repeated", "partly forged"), f"honest-{seed}": ()}
        for name, kinds in names.items():
            settings = ["--positions", str(options.positions), "--seed", str(seed), *flags]
            with (
                chief_of(runs_dir, name, *settings) as (_, address),
                joining(address, invitation(runs_dir, name, "Ada"), 1),
            ):
                if gates := {kind: GateClient(address, invitation(runs_dir, name, kind)) for kind in kinds}:
                    asyncio.run(cheat_late(gates, options.positions))
        players = [f"{runs_dir}/{name}@latest" for name in names]
        results.append(report_match(*players, "--nodes", 1000, "--games", options.games)["elo"])
    print(f"With cheats, a run ends {np.mean(results):+.0f} Elo from one without, as the mean of {len(results)} seeds.")


def main() -> None:
    lines = {line.__name__: line for line in (learning, replays, cheats)}
    flags = parser(__doc__)
    flags.add_argument("line", choices=lines)
    flags.add_argument("--positions", type=int, default=10_000_000)
    flags.add_argument("--games", type=int, default=2000)
    flags.add_argument("--seeds", type=int, default=3)
    options, rest = flags.parse_known_args()
    lines[options.line](options, rest)


if __name__ == "__main__":
    main()
