"""Compares training with that of another install of tdleaf, such as the last release. Both train at the same time.

It prints the positions that each plays, in all and in a worker's core-second, and then plays their networks against
each other. Flags that the script does not know go to `tdleaf train`. To time self-play alone, give
`--samples_per_position 0.01`.
"""

import shlex
import subprocess
import sys

from common import TDLEAF, counters, parser, report_match


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("name")
    flags.add_argument("--peer", required=True, help="the other install's command")
    flags.add_argument("--games", type=int, default=0, help="at 1,000 nodes a move")
    options, rest = flags.parse_known_args()
    commands = {f"{options.name}-own": TDLEAF, f"{options.name}-peer": shlex.split(options.peer)}
    trainers = [
        subprocess.Popen([*command, "train", name, "--runs_dir", options.runs_dir, *rest], stdout=sys.stderr)
        for name, command in commands.items()
    ]
    if {trainer.wait() for trainer in trainers} != {0}:
        raise SystemExit("A run has failed.")
    runs = [f"{options.runs_dir}/{name}" for name in commands]
    own, peer = (1e6 * total.positions / total.cpu_us for total in map(counters, runs))
    print(f"{options.name}: {own:,.0f} positions a core-second, which is {own / peer:.2f} times the peer's {peer:,.0f}")
    own, peer = (counters(run).positions for run in runs)
    print(f"{options.name}: {own:,} positions in all, which is {own / peer:.2f} times the peer's {peer:,}")
    if options.games:
        report_match(*(f"{run}@latest" for run in runs), "--nodes", 1000, "--games", options.games)


if __name__ == "__main__":
    main()
