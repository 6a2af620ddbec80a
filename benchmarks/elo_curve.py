"""Rates a network against `reference`, and adds it to the manual's chart of strength by core-hours.

The chart's networks come from several runs, so the points are kept in docs/elo.csv.
"""

import csv
from pathlib import Path

from common import parser, report_match

from tdleaf.report.charts import Chart, Series

DOCS = Path(__file__).parent.parent / "docs"
NODES = 10_000
FIGURES = ("core_hours", "elo", "elo_low", "elo_high")


def draw(points: list[dict[str, str]]) -> None:
    series = [
        Series(kind, sorted([float(point[name]) for name in FIGURES] for point in points if point["network"] == kind))
        for kind in dict.fromkeys(point["network"] for point in points)
    ]
    chart = Chart("", "core-hours", "Elo against reference at 10,000 nodes", series, wide=True)
    (DOCS / "elo.svg").write_text(chart.svg())


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("curve", help="its name in the chart's legend")
    flags.add_argument("player")
    flags.add_argument("core_hours", type=float, help="of the network, with those of its parents and teachers")
    flags.add_argument("--games", type=int, default=500)
    options, rest = flags.parse_known_args()
    limits = "--nodes", NODES, "--games", options.games, "--runs_dir", options.runs_dir
    result = report_match(options.player, "reference", *limits, *rest)
    figures = [round(result[name]) for name in ("elo", "elo_low", "elo_high", "games")]
    row = [options.curve, options.core_hours, *figures]
    with (DOCS / "elo.csv").open("a+", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow(row)
        file.seek(0)
        draw(list(csv.DictReader(file)))


if __name__ == "__main__":
    main()
