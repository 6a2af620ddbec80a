"""What the ps's protection without a namespace costs. Two runs of one worker each train side by side."""

import os
import statistics
import subprocess
import tempfile

from common import TDLEAF, counters, parser


def share_of_positions(minutes: float) -> float:
    """The positions of a guarded run, as a share of those of a run in a namespace."""
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--runs_dir", folder, "--workers", "1", "--testers", "0", "--minutes", str(minutes)]
        runs = [
            subprocess.Popen([*TDLEAF, "train", name, *flags], env=os.environ | extra, stdout=subprocess.DEVNULL)
            for name, extra in (("guarded", {"TDLEAF_ISOLATION": "off"}), ("namespace", {}))
        ]
        statuses = [run.wait() for run in runs]
        if any(statuses):
            raise SystemExit("A run failed.")
        return counters(f"{folder}/guarded").positions / counters(f"{folder}/namespace").positions


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--rounds", type=int, default=5)
    flags.add_argument("--minutes", type=float, default=0.3)
    options = flags.parse_args()
    shares = sorted(round(share_of_positions(options.minutes), 3) for _ in range(options.rounds))
    print(f"The guarded run makes {statistics.median(shares):.1%} of the positions, the median of {shares}")


if __name__ == "__main__":
    main()
