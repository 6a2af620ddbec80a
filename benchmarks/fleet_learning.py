"""Does a large fleet, or replay mode, learn as well as two workers do from the same number of positions?"""

import subprocess
import sys
from pathlib import Path

from common import counters, parser, report_match, trained


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("rival", help="replay, or the number of workers in a modelled fleet")
    options, budget = flags.parse_args(), ["--positions", "10000000"]
    two = trained(options.runs_dir, "two", *budget, "--testers", 0, "--workers", 2)
    if options.rival == "replay":
        rival = trained(options.runs_dir, "replay", *budget, "--testers", 0, "--workers", 2, "--mode", "replay")
    else:
        name, model = f"fleet{options.rival}", Path(__file__).with_name("modelled_fleet.py")
        words = [name, "--runs_dir", options.runs_dir, "--workers", options.rival, *budget]
        subprocess.run([sys.executable, model, *words], check=True)
        rival = f"{options.runs_dir}/{name}"
    for run in (rival, two):
        own = counters(run)
        print(
            f"{run}: {own.updates} updates from {own.pushes} pushes, staleness {own.staleness / own.pushes:.2f}, "
            f"{own.refused_stale} refused, {own.bytes / own.positions:.0f} bytes a position"
        )
    report_match(f"{rival}@latest", f"{two}@latest", "--nodes", 1000, "--games", 800)


if __name__ == "__main__":
    main()
