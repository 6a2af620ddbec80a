"""Does a modelled fleet play as fast as its workers would if each were alone?

`modelled_fleet.py` describes the model. The lone worker trains a run of its own at the same time, on the CPU time that
the model leaves over, so a change in the machine's speed affects both. Flags that the script does not know go to both.
"""

import subprocess
import sys

from common import TDLEAF, counters, modelled_fleet, parser


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("workers", type=int)
    flags.add_argument("--positions", type=int, default=7_000_000, help="of the fleet")
    options, settings = flags.parse_known_args()
    alone = ["train", "speed-alone", "--runs_dir", options.runs_dir, "--workers", "1", "--testers", "0", *settings]
    with subprocess.Popen(["nice", "-n", "19", *TDLEAF, *alone, "--minutes", "inf"], stdout=sys.stderr) as trainer:
        try:
            size = "--workers", options.workers, "--positions", options.positions
            figures = modelled_fleet(options.runs_dir, "speed-fleet", *size, *settings)
        finally:
            trainer.terminate()

    lone, fleet = (counters(f"{options.runs_dir}/speed-{name}") for name in ("alone", "fleet"))
    lone_rate, fleet_rate = 1e6 * lone.positions / lone.cpu_us, figures["positions_per_second"]
    print(figures | {"updates": fleet.updates, "staleness": fleet.staleness / fleet.pushes})
    print(f"A lone worker plays {lone_rate:,.0f} positions a core-second.")
    print(f"The fleet plays {fleet_rate:,.0f} a second, which is {fleet_rate / lone_rate / options.workers:.1%}.")
    for name, own in {"The lone worker": lone, "The fleet": fleet}.items():
        print(f"{name} has trained on {own.samples / own.positions:.2f} samples for each position.")


if __name__ == "__main__":
    main()
