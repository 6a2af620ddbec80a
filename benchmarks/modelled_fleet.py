"""Trains with a model of two hosts that have a core for every process. The second host is behind the gate and a link.

Every process, the ps tasks and the gate too, gets the same small CPU quota. All clocks, the timeouts and the link are
slowed down by the same factor. The processes therefore wait for each other as they would on large machines. The script
needs root and cgroups. Flags that it does not know are passed to `tdleaf chief`.

With --volunteers, two volunteers have all the workers. The chief then has 16 cores: 2 for each of its two receptions,
10 for trainers, and one each for the ps and the gate. `reception_python` is a reception's time outside the engine. That
time must stay under one core, because the model cannot imitate Python's global lock.
"""

import asyncio
import contextlib
import dataclasses
import json
import multiprocessing
import os
import secrets
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from common import parser, tdleaf_json

from tdleaf.cluster.gate.sockets import free_ports

QUOTA_MICROSECONDS = 6000  # with shorter turns, the processes would spend most of their time refilling caches
LINK_BYTES_PER_SECOND = 117e6  # each way: 1 GbE, less its headers
MEASURED_SHARE = 0.95  # of the run's positions; at the end of a run, the workers wait for the chief to stop them
USED_SHARE = 0.85  # of the real cores
CHIEF_CORES, RECEPTION_CORES, TRAINERS = 16, 2, 10
VOLUNTEERS = ("Ada", "Bob")


@dataclasses.dataclass(frozen=True)
class Model:
    """Clocks run at their usual speed until `began` is set to the time at which the model begins."""

    workers: int
    factor: float
    began: Any = dataclasses.field(default_factory=lambda: multiprocessing.RawValue("d", 0))
    positions: Any = dataclasses.field(default_factory=lambda: multiprocessing.RawArray("q", 1 << 16))  # by process
    engine_seconds: Any = dataclasses.field(default_factory=lambda: multiprocessing.Value("d", 0))  # all receptions'
    ready: Any = dataclasses.field(default_factory=lambda: multiprocessing.Semaphore(0))

    def slow_down_clocks(self) -> None:
        monotonic, sleep, wait = time.monotonic, time.sleep, threading.Event.wait
        began, factor = self.began, self.factor

        def stretched(seconds: float | None) -> Any:
            return seconds * factor if seconds and began.value else seconds

        time.monotonic = lambda: began.value + (monotonic() - began.value) / factor if began.value else monotonic()
        time.sleep = lambda seconds: sleep(stretched(seconds))
        threading.Event.wait = lambda event, timeout=None: wait(event, stretched(timeout))

    def wait_for_the_others(self, network: Any) -> None:
        """Joining takes seconds, and so does the first call of each step on the ps. The model leaves that out."""
        from tdleaf.cluster.client.shards import new_header
        from tdleaf.cluster.protocol import Rates
        from tdleaf.runs.counters import Counters

        layout, shards = network.session.plan.layout, network.shards
        shards.push([new_header()] * layout.shards, Counters(), np.zeros(layout.size), Rates(0, 0, 0))  # is refused
        shards.pull(), shards.pull_average(), shards.count(new_header(), Counters())
        session = network.session
        while session.role == "worker" and session.orders.shares.get("worker", 1) > 1.001 / self.workers:
            time.sleep(0.1)
        self.report_ready()

    def report_ready(self) -> None:
        self.ready.release()
        while not self.began.value:
            time.sleep(0.1)

    def hold_volunteers(self) -> None:
        from tdleaf.rollout_worker import _Session

        play = _Session._play

        def play_when_begun(*arguments: Any) -> Any:
            if not self.began.value:
                self.report_ready()
            return play(*arguments)

        _Session._play = play_when_begun

    def time_the_receptions_engine(self) -> None:
        """Only a reception calls the engine from other threads than the main one."""
        from tdleaf.agents import transcripts
        from tdleaf.engine.facade import Engine

        def timed(function: Any) -> Any:
            def call(*arguments: Any) -> Any:
                began, result = time.thread_time(), function(*arguments)
                if threading.current_thread() is not threading.main_thread():
                    with self.engine_seconds.get_lock():
                        self.engine_seconds.value += time.thread_time() - began
                return result

            return call

        Engine.play, transcripts.follow_games = timed(Engine.play), timed(transcripts.follow_games)

    def host(self, workers: int, token: str, *words: object) -> None:
        """Runs a command of tdleaf."""
        os.environ |= {"OPENBLAS_NUM_THREADS": "1", "NUMPY_MADVISE_HUGEPAGE": "0", "TDLEAF_TOKEN": token}
        os.dup2(2, 1)
        from tdleaf.cluster.ps.environment import load_tensorflow

        load_tensorflow()
        from tdleaf import cli
        from tdleaf.cluster import host_copy
        from tdleaf.cluster.client.global_network import GlobalNetwork
        from tdleaf.cluster.gate import sockets
        from tdleaf.cluster.ps import connection
        from tdleaf.system import processes

        refresh = GlobalNetwork.refresh

        def refresh_and_report(network: GlobalNetwork, buffer_fill: float) -> None:
            refresh(network, buffer_fill)
            self.positions[os.getpid() % len(self.positions)] = network.session.totals.positions
            if not self.began.value:
                self.wait_for_the_others(network)

        GlobalNetwork.refresh = refresh_and_report
        self.hold_volunteers()
        if not workers:
            self.time_the_receptions_engine()
        self.slow_down_clocks()
        connection._TIMEOUT_SECONDS *= self.factor
        host_copy._LOCK_SECONDS *= self.factor
        sockets._DEAD_PEER_SECONDS *= round(self.factor)
        processes._NICENESS = 0
        os.sched_getaffinity = lambda _: set(range(workers or CHIEF_CORES))
        sys.argv = ["tdleaf", *map(str, words), "--workers", str(workers)]
        cli.main()

    def link(self, port: int, gate_port: int) -> None:
        """All connections share one wire each way."""
        free_at = {"up": 0.0, "down": 0.0}

        async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, way: str) -> None:
            with contextlib.closing(writer), contextlib.suppress(OSError):
                while data := await reader.read(1 << 16):
                    seconds = len(data) / LINK_BYTES_PER_SECOND * self.factor if self.began.value else 0
                    free_at[way] = max(free_at[way], time.monotonic()) + seconds
                    await asyncio.sleep(free_at[way] - time.monotonic())
                    writer.write(data)

        async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with contextlib.closing(writer), contextlib.suppress(OSError):
                answers, requests = await asyncio.open_connection("127.0.0.1", gate_port)
                await asyncio.gather(copy(reader, requests, "up"), copy(answers, writer, "down"))

        async def serve() -> None:
            await (await asyncio.start_server(carry, "127.0.0.1", port, backlog=1024)).serve_forever()

        asyncio.run(serve())


@contextlib.contextmanager
def quota(process: psutil.Process, factor: float) -> Iterator[None]:
    """Limits a process to the share 1 / `factor` of a real core."""
    root, period = Path("/sys/fs/cgroup"), round(QUOTA_MICROSECONDS * factor)
    if (root / "cgroup.controllers").exists():
        limits = {"cpu.max": f"{QUOTA_MICROSECONDS} {period}"}
    else:
        root, limits = root / "cpu", {"cpu.cfs_period_us": period, "cpu.cfs_quota_us": QUOTA_MICROSECONDS}
    group = root / f"tdleaf-{process.pid}"
    group.mkdir()
    try:
        for name, value in (limits | {"cgroup.procs": process.pid}).items():
            (group / name).write_text(str(value))
        yield
    finally:
        group.rmdir()


def measured(model: Model, hosts: list[multiprocessing.Process], positions: int) -> dict[str, float]:
    """Begins the model, and returns its figures when the run has ended. The late ones are of its last third."""
    roles = [child for host in hosts for child in psutil.Process(host.pid).children()]
    titles = {role: " ".join(role.cmdline()) for role in roles}
    names = ("worker", "ps", "gate", "trainer", "reception")
    groups = {name: group for name in names if (group := [role for role in roles if f": {name}" in titles[role]])}
    samples, by_process = [], np.frombuffer(model.positions, np.int64)
    with contextlib.ExitStack() as stack:
        for role in roles:
            stack.enter_context(quota(role, model.factor / (RECEPTION_CORES if "reception" in titles[role] else 1)))
        model.began.value = time.monotonic()
        while (so_far := by_process.sum()) < MEASURED_SHARE * positions and hosts[0].is_alive():
            cpu_seconds = [np.mean([sum(each.cpu_times()[:2]) for each in group]) for group in groups.values()]
            now = time.monotonic() / model.factor
            if not samples or so_far > samples[-1][1]:  # a few workers report their positions in large steps
                samples.append(np.array([now, so_far, model.engine_seconds.value, *cpu_seconds]))
            time.sleep(1)
        for host in hosts:
            host.join()
    seconds, _, engine_seconds, *cpu_seconds = samples[-1] - samples[0]
    late_seconds, late_positions, _, late_worker_seconds, *_ = samples[-1] - samples[2 * len(samples) // 3]
    loads = {f"{name}_busy": own / seconds for name, own in zip(groups, cpu_seconds, strict=True)}
    loads |= {"idle": 1 - loads.pop("worker_busy"), "late_idle": 1 - late_worker_seconds / late_seconds}
    if "reception" in groups:
        loads["reception_python"] = loads["reception_busy"] - engine_seconds / seconds / len(groups["reception"])
    return loads | {"seconds": seconds, "positions_per_second": late_positions / late_seconds}


def least_factor(modelled_cores: int) -> float:
    """By which a model must be slowed down, so that all its processes get their quotas on this machine."""
    return modelled_cores / (USED_SHARE * len(os.sched_getaffinity(0)))


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("run")
    flags.add_argument("--workers", type=int, default=70, help="of both hosts together")
    flags.add_argument("--volunteers", action="store_true")
    flags.add_argument("--ps", type=int, help="without it, 5, or 1 for volunteers")
    flags.add_argument("--positions", type=int, default=10_000_000)
    flags.add_argument("--factor", type=float, help="by which the model is slowed down; without it, the least possible")
    options, rest = flags.parse_known_args()
    ps, remote, trainers = (1, options.workers, TRAINERS) if options.volunteers else (5, options.workers // 2, 0)
    ps, token, (link_port, gate_port) = options.ps or ps, secrets.token_hex(), free_ports(2)
    factor = options.factor or least_factor(options.workers + (CHIEF_CORES if trainers else ps + 2))
    model = Model(options.workers, factor)
    chief = ["chief", options.run, "--runs_dir", options.runs_dir, "--listen", f"127.0.0.1:{gate_port}", "--testers", 0]
    chief += ["--ps", ps, "--trainers", trainers, "--positions", options.positions, *rest]

    multiprocessing.Process(target=model.link, args=(link_port, gate_port), daemon=True).start()
    hosts = [multiprocessing.Process(target=model.host, args=(options.workers - remote, token, *chief))]
    hosts[0].start()
    try:
        while not Path(options.runs_dir, options.run, "live.json").exists() and hosts[0].is_alive():
            time.sleep(0.1)
        tokens = [token] if remote else []
        if options.volunteers:
            invite = "invite", options.run, "--runs_dir", options.runs_dir
            tokens = [tdleaf_json(*invite, name)["token"] for name in VOLUNTEERS]
        for index, own_token in enumerate(tokens):
            joining = (remote + index) // len(tokens), own_token, "worker", f"127.0.0.1:{link_port}"
            hosts.append(multiprocessing.Process(target=model.host, args=joining))
            hosts[-1].start()
        if not all(model.ready.acquire(timeout=300) for _ in range(options.workers + trainers)):
            raise SystemExit("The workers did not all join.")
        print(json.dumps(measured(model, hosts, options.positions)))
    finally:
        for host in hosts:
            host.kill()


if __name__ == "__main__":
    main()
