"""Trains a run, and shows where its CPU and memory go. Other flags are passed to `tdleaf train`."""

import collections
import contextlib
import subprocess
import sys
import time

import psutil
from common import TDLEAF, counters, parser


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("run")
    options, rest = flags.parse_known_args()
    trainer = psutil.Popen([*TDLEAF, "train", options.run, "--runs_dir", options.runs_dir, *rest], stdout=sys.stderr)
    seconds: dict[int, tuple[str, float]] = {}
    memory, measured = [], 0.0
    while trainer.poll() is None:
        with contextlib.suppress(psutil.Error, IndexError):
            children = [child for child in trainer.children() if child.cmdline()[:1] != trainer.cmdline()[:1]]
            seconds |= {
                child.pid: (" ".join(child.cmdline()).split()[1], sum(child.cpu_times()[:2])) for child in children
            }
            if len(children) > 2 and time.monotonic() - measured > max(10, len(children) / 2):
                memory.append(sum(each.memory_full_info().pss for each in [trainer, *children]) / 1e9)
                measured = time.monotonic()
        with contextlib.suppress(psutil.TimeoutExpired):
            trainer.wait(1)
    if trainer.returncode:
        raise subprocess.CalledProcessError(trainer.returncode, "tdleaf train")
    by_role: collections.Counter[str] = collections.Counter()
    for role, used in seconds.values():
        by_role[role] += used
    work = counters(f"{options.runs_dir}/{options.run}")
    print("CPU seconds:", {role: round(used, 1) for role, used in by_role.items()})
    print(f"{work.positions:,} positions in {work.core_hours:.2f} core-hours")
    print(f"Gradients take {work.gradient_us / work.cpu_us:.1%} of the workers' CPU.")
    print("Shares of all CPU:", {role: f"{used / by_role.total():.1%}" for role, used in by_role.items()})
    print(
        "PSS of all processes, in GB, as the run went:", [round(each, 2) for each in memory[:: len(memory) // 15 + 1]]
    )
    print(f"Peak: {max(memory):.2f} GB")


if __name__ == "__main__":
    main()
