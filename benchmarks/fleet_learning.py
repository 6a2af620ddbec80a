"""Do seventy workers, and replay mode, learn as well as two workers from the same number of positions?"""

from common import counters, parser, report_match, trained

RIVALS = {"seventy": ["--workers", 70], "replay": ["--workers", 2, "--mode", "replay"]}


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("rival", choices=RIVALS)
    options = flags.parse_args()
    same = ["--positions", 10_000_000, "--testers", 0]
    runs = [
        trained(options.runs_dir, name, *same, *own)
        for name, own in [(options.rival, RIVALS[options.rival]), ("two", ["--workers", 2])]
    ]
    for run in runs:
        own = counters(run)
        print(
            f"{run}: {own.updates} updates, staleness {own.staleness / own.pushes:.2f}, "
            f"{own.refused_stale} refused, {own.bytes / own.positions:.0f} bytes a position, "
            f"{own.search_us / own.positions:.0f} µs of search a position, {own.cpu_us / 1e6:.0f} core-seconds"
        )
    report_match(*runs, "--nodes", 1000, "--games", 800)


if __name__ == "__main__":
    main()
