"""One ps under synthetic clients, through the gate: pushes a second, and memory as clients join and are killed."""

import contextlib
import multiprocessing
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from common import parser

from tdleaf.agents.learner import Gradient
from tdleaf.agents.schedule import for_new_run
from tdleaf.cluster.gate import sockets
from tdleaf.cluster.gate.client import GateClient
from tdleaf.cluster.gate.tunnel import run_tunnel
from tdleaf.cluster.protocol import RunInfo
from tdleaf.config.settings import Config
from tdleaf.host import roles

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from support import TOKEN, WITH_TOKEN, Process, eventually, free_port

FORK = multiprocessing.get_context("fork")
CLIENTS = 4


def client(address: str, pushes: Any) -> None:
    """A worker's traffic without its work."""
    from tdleaf.cluster.client.global_network import GlobalNetwork
    from tdleaf.cluster.client.session import Session

    process = roles.process_config(
        Config(), ps_address=address, shown_address=address, wait_seconds=60, learners=1, is_local=False
    )
    network = GlobalNetwork(Session(process, "worker"), 0)
    vector = np.full(network.session.plan.layout.size, 1e-9, np.float32)
    gradient = Gradient(vector=vector, is_sum_of_steps=False, steps=1, samples=0, summed_loss=0, seconds=0)
    while True:
        network.stage()
        network.pull()
        network.push(gradient)
        pushes.value += 1


@contextlib.contextmanager
def clients(address: str) -> Any:
    counts = [FORK.RawValue("q") for _ in range(CLIENTS)]
    processes = [FORK.Process(target=client, args=(address, count)) for count in counts]
    try:
        for process in processes:
            process.start()
        eventually(lambda: all(count.value for count in counts))
        yield lambda: sum(count.value for count in counts)
    finally:
        for process in processes:
            process.kill()
            process.join()


def throughput(chief: Process, address: str) -> None:
    def sample() -> Any:
        return np.array(
            [pushes(), time.monotonic(), *(sum(chief.child(name).cpu_times()[:2]) for name in ("ps 0", "gate"))]
        )

    with clients(address) as pushes:
        before = sample()
        time.sleep(10)
        count, seconds, ps, gate = sample() - before
    print(f"{count / seconds:.0f} pushes a second, with the clients on the same cores")
    print(f"CPU for each pull and push: ps {1000 * ps / count:.2f} ms, gate {1000 * gate / count:.2f} ms")


def churn(chief: Process, address: str) -> None:
    sizes = []
    for _ in range(200 // CLIENTS):
        with clients(address):
            sizes.append(chief.child("ps 0").memory_full_info().uss >> 20)
    print(f"The ps's own memory in MB, after each {5 * CLIENTS} joins and kills: {sizes[4::5]}, at most {max(sizes)}")


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("test", choices=["throughput", "churn"])
    flags.add_argument("--hidden", type=int, default=256)
    options, gate = flags.parse_args(), sockets.Address("127.0.0.1", free_port())
    listener = sockets.listen_on(sockets.Address("127.0.0.1", 0))
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        words = ["chief", "r", "--listen", gate, "--workers", 0, "--testers", 0, "--minutes", 60]
        chief = Process([*words, "--hidden", options.hidden], folder, env=WITH_TOKEN)
        stack.callback(chief.end)
        FORK.Process(target=run_tunnel, args=(GateClient(gate, TOKEN), listener), daemon=True).start()
        roles.preload(RunInfo(name="r", id="", config=for_new_run(Config(hidden=options.hidden)), shards=1), "worker")
        {"throughput": throughput, "churn": churn}[options.test](chief, f"127.0.0.1:{listener.getsockname()[1]}")


if __name__ == "__main__":
    main()
