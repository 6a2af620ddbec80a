"""Does a modelled fleet learn as well as two workers do, from the same number of positions?

`modelled_fleet.py` describes the model. Flags that the script does not know go to both runs.
"""

import json

from common import counters, elo_text, modelled_fleet, parser, tdleaf_json, trained


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("workers", type=int)
    flags.add_argument("--positions", type=int, default=10_000_000)
    flags.add_argument("--games", type=int, default=800, help="at 1,000 nodes a move")
    flags.add_argument("--json", action="store_true")
    options, rest = flags.parse_known_args()
    settings = ["--positions", str(options.positions), *rest]
    two = trained(options.runs_dir, f"two-{options.positions}", *settings, "--testers", 0, "--workers", 2)

    name = f"fleet{options.workers}-{options.positions}"
    loads = modelled_fleet(options.runs_dir, name, "--workers", options.workers, *settings)
    fleet = f"{options.runs_dir}/{name}"
    match = tdleaf_json("match", f"{fleet}@latest", f"{two}@latest", "--nodes", 1000, "--games", options.games)

    own = counters(fleet)
    figures = {key: match[key] for key in ("elo", "elo_low", "elo_high")} | loads
    figures |= {"updates": own.updates, "staleness": own.staleness / own.pushes, "refused_stale": own.refused_stale}
    summary = (
        f"{elo_text(match)}, from {own.updates:,} updates. The workers were idle {figures['idle']:.1%} of the time."
    )
    print(json.dumps(figures) if options.json else summary)


if __name__ == "__main__":
    main()
