"""Measures a run that only volunteers feed.

`learning` trains with two volunteers, counts their traffic, and plays the result against a run of two workers.
`capacity` lets many volunteers send recorded games as fast as the chief takes them. Other flags go to the chief.
"""

import argparse
import asyncio
import collections
import contextlib
import os
import subprocess
import sys
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
from common import TDLEAF, counters, parser, report_match, tdleaf_json, trained

from tdleaf.agents.game_kinds import kind_of
from tdleaf.agents.transcripts import TRANSCRIPT_POSITIONS
from tdleaf.cluster.gate.client import GateClient
from tdleaf.cluster.gate.sockets import Address, free_ports
from tdleaf.cluster.rollouts import calls
from tdleaf.nn.weights_file import decode_weights

BUDGET = ["--positions", "10000000", "--testers", "0"]
SECONDS = 20


@contextlib.contextmanager
def chief_of(runs_dir: str, name: str, *flags: str) -> Iterator[tuple[psutil.Popen, Address]]:
    address = Address("127.0.0.1", free_ports(1)[0])
    words = ["chief", name, "--runs_dir", runs_dir, "--listen", str(address), "--workers", "0", *flags]
    with psutil.Popen([*TDLEAF, *words], stdout=sys.stderr) as chief:
        while not Path(runs_dir, name, "live.json").exists():
            if chief.poll() is not None:
                raise SystemExit("The chief did not start.")
            time.sleep(0.1)
        yield chief, address


def invitation(runs_dir: str, run: str, name: str) -> str:
    return tdleaf_json("invite", run, name, "--runs_dir", runs_dir)["token"]


async def volunteer_through_a_meter(address: Address, token: str) -> None:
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
    words, before = ["worker", f"127.0.0.1:{port}", "--workers", "2"], os.times()
    with subprocess.Popen([*TDLEAF, *words], env=os.environ | {"TDLEAF_TOKEN": token}) as worker:
        await asyncio.to_thread(worker.wait)
    core_seconds = sum(os.times()[2:4]) - sum(before[2:4])
    print({way: f"{8e-6 * size / core_seconds:.2f} Mbit/s a core" for way, size in carried.items()})


def learning(options: argparse.Namespace, flags: list[str]) -> None:
    two = trained(options.runs_dir, "two", *BUDGET, "--workers", 2, *flags)
    with chief_of(options.runs_dir, "volunteers", *BUDGET, *flags) as (_, address):
        asyncio.run(volunteer_through_a_meter(address, invitation(options.runs_dir, "volunteers", "Ada")))
    own = counters(run := f"{options.runs_dir}/volunteers")
    print(f"{own.positions:,} positions and {own.updates:,} updates, in {own.cpu_us / 1e6:.0f} core-seconds")
    report_match(f"{run}@latest", f"{two}@latest", "--nodes", 1000, "--games", 800)


async def flood(chief: psutil.Process, gates: list[GateClient], connections: int) -> None:
    streams = [(await gates[at % len(gates)].dial("reception"))[0] for at in range(connections)]
    for stream in streams:
        await calls.write(stream, calls.AskWeights(0))
        edition = await calls.read(stream, calls.Edition)
    weights, kind = decode_weights(zlib.decompress(edition.weights), ""), kind_of("chess")
    self_play = kind.self_play(np.random.default_rng(0))
    self_play.play(weights, edition.config, 1)
    began = time.process_time()
    episodes = self_play.play(weights, edition.config, TRANSCRIPT_POSITIONS)
    call = calls.SendEpisodes(0, edition.number, kind.transcripts(edition.config).write(episodes), 0)
    core_rate = sum(map(len, episodes)) / (time.process_time() - began)

    async def keep_sending(stream: calls.Stream) -> None:
        while True:
            await calls.write(stream, call)
            await calls.read(stream, calls.Receipt)

    async def sample() -> tuple[float, int, dict[str, float]]:
        status = (await gates[0].dial("status"))[1].progress
        assert status
        return (
            time.monotonic(),
            status.positions,
            {" ".join(each.cmdline()).strip(): sum(each.cpu_times()[:2]) for each in chief.children()},
        )

    senders = [asyncio.create_task(keep_sending(stream)) for stream in streams]
    await asyncio.sleep(SECONDS / 2)
    first, _, last = await sample(), await asyncio.sleep(SECONDS), await sample()
    for sender in senders:
        sender.cancel()
    positions = last[1] - first[1]
    rate = positions / (last[0] - first[0])
    print(f"{connections} connections: {rate:,.0f} positions/s, which {rate / core_rate:.1f} cores would play.")
    for role, seconds in last[2].items():
        if (used := seconds - first[2].get(role, 0)) > 0.01 * SECONDS:
            print(f"One core of {role} serves {positions / used / core_rate:.0f} volunteers' cores.")


def capacity(options: argparse.Namespace, flags: list[str]) -> None:
    name = f"capacity-{os.getpid()}"
    with chief_of(options.runs_dir, name, "--testers", "0", *flags) as (chief, address):
        gates = [GateClient(address, invitation(options.runs_dir, name, f"friend {at}")) for at in range(4)]
        try:
            asyncio.run(flood(chief, gates, options.connections))
        finally:
            chief.terminate()


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("line", choices=("learning", "capacity"))
    flags.add_argument("--connections", type=int, default=128)
    options, rest = flags.parse_known_args()
    {"learning": learning, "capacity": capacity}[options.line](options, rest)


if __name__ == "__main__":
    main()
