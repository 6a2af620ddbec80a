"""A worker's rate behind a slow link, as a share of its rate on loopback. Needs root, vde-switch and vde-wirefilter."""

import argparse
import contextlib
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from namespaces import Hosts
from support import TDLEAF, WITH_TOKEN, Process, eventually

DELAY_MS = 50  # each way
SETTLE_SECONDS, MEASURE_SECONDS = 15, 20


def slow_down(hosts: Hosts, stack: contextlib.ExitStack, folder: str) -> None:
    """Leads host 1's link through a pair of tap devices, with wirefilter between them."""
    steps = ["tuntap add near mode tap", "tuntap add far mode tap", "link add slow up type bridge"]
    for step in [*steps, "link set port1 master slow", "link set near master slow up", "link set far master switch up"]:
        hosts.run("switch", f"ip {step}")
    for line in (
        f"vde_switch --hub --tap near --sock {folder}/hub",
        f"wirefilter -v {folder}/hub:tap://far -d {DELAY_MS}",
    ):
        stack.callback(Process(["-c", f"sleep infinity | {line}"], folder, [*hosts.on("switch"), "sh"]).end)
        time.sleep(1)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with Hosts(2) as hosts, tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:

        def on(host: int, *words: object) -> Process:
            return Process(words, folder, [*hosts.on(host), *TDLEAF], WITH_TOKEN)

        def positions() -> tuple[int, float]:
            return on(0, "status", "10.77.0.1:2222", "--json").finish().json["positions"], time.monotonic()

        slow_down(hosts, stack, folder)
        stack.callback(on(0, "chief", "r", "--workers", 0, "--testers", 0, "--nodes", 150).end)
        time.sleep(3)
        rates = []
        for host in (0, 1):
            with contextlib.ExitStack() as joined:
                before = positions()[0]
                joined.callback(on(host, "worker", "10.77.0.1:2222", "--workers", 1).end)
                eventually(lambda before=before: time.sleep(2) or positions()[0] > before)
                time.sleep(SETTLE_SECONDS)
                first, _, last = positions(), time.sleep(MEASURE_SECONDS), positions()
                rates.append((last[0] - first[0]) / (last[1] - first[1]))
    print(
        f"{rates[0]:.0f} positions/s on loopback, {rates[1]:.0f} with {DELAY_MS} ms each way: {rates[1] / rates[0]:.0%}"
    )


if __name__ == "__main__":
    main()
