"""Trains with the defaults and with other flags, at equal CPU, and lets an SPRT decide: --td_lambda 0.5 ..."""

import re
from concurrent.futures import ThreadPoolExecutor

from common import parser, report_match, trained


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--minutes", type=float, default=3, help="for each run, on one core")
    flags.add_argument("--sprt", default="0,30")
    options, changes = flags.parse_known_args()
    if not changes:
        flags.error("give the flags to try")

    def run(own: list[str]) -> str:
        name = re.sub(r"[^\w.]+", "-", " ".join(["setting", f"{options.minutes:g}", *own]))
        return trained(options.runs_dir, name, "--minutes", options.minutes, "--workers", 1, "--testers", 0, *own)

    with ThreadPoolExecutor(2) as pool:  # side by side, so that both meet the same machine
        changed, default = pool.map(run, [changes, []])
    print(report_match(changed, default, "--nodes", 500, "--sprt", options.sprt, "--games", 4000)["sprt"])


if __name__ == "__main__":
    main()
