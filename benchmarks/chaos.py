"""Kills and stops a run's processes at random, and compares what it learns with a run that is left alone."""

import contextlib
import random
import sys
import time
from pathlib import Path

import psutil
from common import TDLEAF, counters, parser, report_match, trained

from tdleaf.host.supervisor import MAX_RESTARTS, RESTART_WINDOW_SECONDS

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from support import WITH_TOKEN, Process, free_port, is_alive

SETTINGS = ["--testers", 0]
STOP_SECONDS = 3


def victims(hosts: list[Process]) -> dict[tuple[int, str], psutil.Process]:
    found = {}
    for number, host in enumerate(hosts):
        for child in host.family():
            with contextlib.suppress(psutil.Error):
                if (title := " ".join(child.cmdline()).strip()).startswith("tdleaf: ") and is_alive(child):
                    found[number, title] = child
    return found


def disturb(hosts: list[Process], faults: int, gap_seconds: float, seed: int) -> set[psutil.Process]:
    """No process is killed more often than its host would start it again. Returns all that were seen."""
    generator, seen = random.Random(seed), set()
    kills: dict[tuple[int, str], list[float]] = {}
    stopped: dict[psutil.Process, float] = {}
    done = {"kills": 0, "stops": 0}
    while sum(done.values()) < faults or stopped:
        time.sleep(generator.expovariate(1 / gap_seconds))
        assert all(host.popen.poll() is None for host in hosts), [host.err[-2000:] for host in hosts]
        now, found = time.monotonic(), victims(hosts)
        seen |= set(found.values())
        for process in [process for process, until in stopped.items() if until < now]:
            del stopped[process]
            with contextlib.suppress(psutil.NoSuchProcess):
                process.resume()
        if sum(done.values()) == faults or not found:
            continue
        name = generator.choice(sorted(found))
        kills[name] = [at for at in kills.get(name, []) if now - at < RESTART_WINDOW_SECONDS + 5]
        with contextlib.suppress(psutil.NoSuchProcess):
            if generator.random() < 0.6 and len(kills[name]) < MAX_RESTARTS - 1:
                found[name].kill()
                kills[name].append(now)
                done["kills"] += 1
            else:
                found[name].suspend()
                stopped[found[name]] = now + generator.uniform(0, STOP_SECONDS)
                done["stops"] += 1
    print(done)
    return seen


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--faults", type=int, default=500)
    flags.add_argument("--gap_seconds", type=float, default=1.5)
    flags.add_argument("--seed", type=int, default=0)
    options, address = flags.parse_args(), f"127.0.0.1:{free_port()}"
    run = f"{options.runs_dir}/chaos"
    lead = ["chief", "chaos", "--runs_dir", options.runs_dir, "--listen", address, "--minutes", "inf", "--ps", 2]
    with contextlib.ExitStack() as stack:
        hosts = [
            Process([*words, "--workers", 1], ".", TDLEAF, WITH_TOKEN)
            for words in ([*lead, "--checkpoint_seconds", 5], ["worker", address])
        ]
        for host in hosts:
            stack.callback(host.end)
        hosts[0].says("worker joined")
        seen = disturb(hosts, options.faults, options.gap_seconds, options.seed)
        time.sleep(10)
        hosts[0].popen.terminate()
        print("Exit statuses:", [host.popen.wait(120) for host in hosts])
        for number, host in enumerate(hosts):
            Path(f"{run}-host{number}.log").write_text(host.err)
        print(f"Tracebacks in {run}-host*.log:", sum(host.err.count("Traceback") for host in hosts))
        print("Processes left:", sum(map(is_alive, seen)))
    positions = counters(run).positions
    calm = trained(options.runs_dir, f"calm-{positions}", "--positions", positions, "--workers", 2, *SETTINGS)
    print(f"{positions:,} positions")
    report_match(f"{run}@latest", calm, "--nodes", 1000, "--games", 1000)


if __name__ == "__main__":
    main()
