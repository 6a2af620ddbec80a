"""Trains with a model of a machine that has a core for every process, and prints the workers' idle share.

Every process, the ps too, gets the same small CPU quota. All clocks and timeouts are slowed down by the same factor.
The processes therefore wait for each other as they would on a large machine. The script needs root and cgroups.
Flags that it does not know are passed to `tdleaf train`.
"""

import contextlib
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil
from common import parser

QUOTA_MICROSECONDS = 6000  # with shorter turns, the processes would spend most of their time refilling caches
MEASURED_SHARE = 0.8  # of the workers' CPU time; at the end of a run, they wait for the chief to stop them


def slow_down_clocks(factor: float, began: Any) -> None:
    """The clocks run at their usual speed until `began.value` is set to the time at which the model begins."""
    monotonic, sleep, wait = time.monotonic, time.sleep, threading.Event.wait

    def stretched(seconds: float | None) -> Any:
        return seconds * factor if seconds and began.value else seconds

    time.monotonic = lambda: began.value + (monotonic() - began.value) / factor if began.value else monotonic()
    time.sleep = lambda seconds: sleep(stretched(seconds))
    threading.Event.wait = lambda event, timeout=None: wait(event, stretched(timeout))


def train(words: list[str], workers: int, factor: float, began: Any, ready: Any) -> None:
    """Runs `tdleaf train`. The model begins after each worker's first push, because joining takes seconds."""
    os.environ |= {"OPENBLAS_NUM_THREADS": "1", "NUMPY_MADVISE_HUGEPAGE": "0"}
    from tdleaf.cluster.ps.environment import load_tensorflow

    load_tensorflow()
    from tdleaf import cli
    from tdleaf.cluster.client.global_network import GlobalNetwork
    from tdleaf.cluster.ps import connection, learning_ops

    push = GlobalNetwork.push

    def push_and_wait(network: GlobalNetwork, gradient: Any) -> None:
        push(network, gradient)
        if not began.value:
            while network.session.orders.shares.get("worker", 1) > 1 / workers:
                time.sleep(0.1)
            ready.release()
            while not began.value:
                time.sleep(0.02)
            network.push_size.reset()

    GlobalNetwork.push = push_and_wait
    slow_down_clocks(factor, began)
    connection._TIMEOUT_SECONDS *= factor
    learning_ops.LEASE_SECONDS *= factor
    os.sched_getaffinity = lambda _: set(range(workers))
    sys.argv = ["tdleaf", "train", *words, "--workers", str(workers), "--testers", "0"]
    cli.main()


@contextlib.contextmanager
def quota(process: psutil.Process, factor: float) -> Iterator[None]:
    """Limits a process to the share 1 / `factor` of a core."""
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


def cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("run")
    flags.add_argument("--workers", type=int, default=16)
    flags.add_argument("--cores", type=float, default=1.7, help="real cores to share out")
    options, rest = flags.parse_known_args()
    factor = (options.workers + 1) / options.cores
    began, ready = multiprocessing.RawValue("d", 0), multiprocessing.Semaphore(0)
    words = [options.run, "--runs_dir", options.runs_dir, *rest]
    trainer = multiprocessing.Process(target=train, args=(words, options.workers, factor, began, ready))
    trainer.start()
    for _ in range(options.workers):
        if not ready.acquire(timeout=300):
            raise SystemExit("The workers did not all join.")
    roles = psutil.Process(trainer.pid).children()
    workers, servers = ([each for each in roles if name in " ".join(each.cmdline())] for name in (": worker", ": ps"))
    samples = []
    with contextlib.ExitStack() as stack:
        for role in roles:
            stack.enter_context(quota(role, factor))
        began.value = time.monotonic()
        with contextlib.suppress(psutil.NoSuchProcess):
            while trainer.is_alive():
                samples.append((time.monotonic(), cpu_seconds(workers), cpu_seconds(servers)))
                time.sleep(1)
        trainer.join()
    first = samples[0]
    last = next(each for each in samples if each[1] - first[1] >= MEASURED_SHARE * (samples[-1][1] - first[1]))
    seconds = (last[0] - first[0]) / factor
    idle, ps_load = 1 - (last[1] - first[1]) / len(workers) / seconds, (last[2] - first[2]) / len(servers) / seconds
    print(f"{options.run}: the workers were idle {idle:.1%} of the time, and the ps was busy {ps_load:.0%} of it.")


if __name__ == "__main__":
    main()
