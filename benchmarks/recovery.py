"""Seconds from the end of a fault until updates go on, with the worker on another host. Needs root and nftables."""

import argparse
import contextlib
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from namespaces import Hosts
from support import TDLEAF, WITH_TOKEN, Process, eventually

CHIEF = "10.77.0.1:2222"


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with Hosts(2) as hosts, tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:

        def on(host: int, *words: object) -> Process:
            stack.callback((process := Process(words, folder, [*hosts.on(host), *TDLEAF], WITH_TOKEN)).end)
            return process

        def episodes() -> int:
            """The worker prints each episode when the ps has taken its push."""
            return worker.out.count("\n")

        def report(fault: str) -> None:
            ended, _, before = time.monotonic(), time.sleep(0.2), episodes()
            eventually(lambda: episodes() > before + 50)
            print(f"{fault}: {time.monotonic() - ended:.1f} s", flush=True)
            time.sleep(1)

        chief = on(0, "chief", "r", "--workers", 0, "--testers", 0, "--hidden", 64, "--nodes", 20, "--verbose")
        worker = on(1, "worker", CHIEF, "--workers", 1)
        eventually(episodes)
        for host, name in (
            (worker, "worker 0"),
            (worker, "tunnel"),
            (chief, "gate"),
            (chief, "chief"),
            (chief, "ps 0"),
        ):
            host.child(name).kill()
            report(f"kill -9 of the {name}")
        (ps := chief.child("ps 0")).suspend()
        time.sleep(15)
        ps.resume()
        report("the ps stopped for 15 s")
        for seconds in (7, 60):
            with hosts.dropping(0, 1):
                time.sleep(seconds)
            report(f"a partition of {seconds} s")


if __name__ == "__main__":
    main()
