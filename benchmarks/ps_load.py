"""The ps under synthetic hosts, through the gate.

`throughput` prints the CPU time of a push, and so the traffic that one core for each process would serve. `churn`
prints the ps's memory as clients join and are killed. Flags that the script does not know go to the chief.
"""

import contextlib
import multiprocessing
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from common import parser

from tdleaf.cluster.gate import sockets
from tdleaf.cluster.gate.client import GateClient
from tdleaf.cluster.gate.joining import run_tunnel
from tdleaf.cluster.protocol import Layout, Rates
from tdleaf.config.settings import Config
from tdleaf.host import roles
from tdleaf.runs.counters import Counters

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from support import TOKEN, WITH_TOKEN, Process, eventually, free_port

FORK = multiprocessing.get_context("fork")
CLIENTS = 4


def client(addresses: list[str], pushes: Any) -> None:
    """A host's traffic without its work. Each push makes an update."""
    from tdleaf.cluster.client.session import Session
    from tdleaf.cluster.client.shards import Shards, new_header

    process = roles.process_config(
        Config(), ps_addresses=addresses, shown_address=addresses[0], wait_seconds=60, learners=1, is_local=False
    )
    shards = Shards(Session(process, "worker"), 0)
    vector, (_, by_shard) = np.full(shards.session.plan.layout.size, 1e-9, np.float32), shards.pull()
    while True:
        headers = [
            new_header()._replace(gradients=1, update=own.updates, generation=own.generation) for own in by_shard
        ]
        _, _, by_shard = shards.push(headers, Counters(), vector, Rates(1e-9, 0.1, 0.1))
        pushes.value += 1


@contextlib.contextmanager
def clients(addresses: list[str]) -> Any:
    counts = [FORK.RawValue("q") for _ in range(CLIENTS)]
    processes = [FORK.Process(target=client, args=(addresses, count)) for count in counts]
    try:
        for process in processes:
            process.start()
        eventually(lambda: all(count.value for count in counts))
        yield lambda: sum(count.value for count in counts)
    finally:
        for process in processes:
            process.kill()
            process.join()


def throughput(chief: Process, addresses: list[str], layout: Layout) -> None:
    names = ["gate", *(f"ps {task}" for task in range(layout.shards))]

    def sample() -> Any:
        return np.array([pushes(), *(sum(chief.child(name).cpu_times()[:2]) for name in names)])

    with clients(addresses) as pushes:
        before = sample()
        time.sleep(15)
        count, gate, *tasks = sample() - before
    print(f"A push and its reply are {4e-6 * layout.size:.1f} MB together.")
    for name, seconds in {"The gate": gate, f"The busiest of {layout.shards} ps tasks": max(tasks)}.items():
        print(f"{name} spends {1000 * seconds / count:.2f} ms on each, and so serves {count / seconds:.0f} a second.")


def churn(chief: Process, addresses: list[str], _: Layout) -> None:
    sizes = []
    for _round in range(200 // CLIENTS):
        with clients(addresses):
            sizes.append(chief.child("ps 0").memory_full_info().uss >> 20)
    print(f"The ps's own memory in MB, after each {5 * CLIENTS} joins and kills: {sizes[4::5]}, at most {max(sizes)}")


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("test", choices=["throughput", "churn"])
    (options, rest), address = flags.parse_known_args(), sockets.Address("127.0.0.1", free_port())
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        words = ["chief", "r", "--listen", address, "--workers", 0, "--testers", 0, "--gradients_per_update", 1]
        chief = Process([*words, "--max_staleness", 1000, "--checkpoint_seconds", 1000, *rest], folder, env=WITH_TOKEN)
        stack.callback(chief.end)
        run = (gate := GateClient(address, TOKEN)).ask_patiently(60).run
        listeners = [sockets.listen_on(sockets.Address("127.0.0.1", 0)) for _ in range(run.shards)]
        FORK.Process(target=run_tunnel, args=(gate, listeners, True), daemon=True).start()
        roles.preload(run, "worker")
        addresses = roles.loopback([listener.getsockname()[1] for listener in listeners])
        {"throughput": throughput, "churn": churn}[options.test](chief, addresses, Layout.of(run))


if __name__ == "__main__":
    main()
