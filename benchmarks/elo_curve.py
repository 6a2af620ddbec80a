"""Rates a run against `reference` at each doubling of its core-hours, and plots that for the manual.

The bundled network is trained in stages, each a fork of the last. So the points are kept in docs/elo.csv, and only
checkpoints past its last row are rated. To draw another run's curve, cut that file to its first point.
"""

import csv
import math
from pathlib import Path
from typing import NamedTuple

from common import parser, report_match

from tdleaf.report.charts import Chart, Series
from tdleaf.runs.checkpoints import read_checkpoint, stored_updates
from tdleaf.runs.folder import RunFolder

DOCS = Path(__file__).parent.parent / "docs"
REFERENCE_CORE_HOURS = 1.7
NODES = 10_000


class Point(NamedTuple):
    core_hours: float
    elo: float
    elo_low: float
    elo_high: float
    games: float


def stored_points() -> list[Point]:
    with (DOCS / "elo.csv").open(newline="") as file:
        return [Point(**{name: float(value) for name, value in row.items()}) for row in csv.DictReader(file)]


def store(points: list[Point]) -> None:
    with (DOCS / "elo.csv").open("w", newline="") as file:
        rows = [[f"{value:g}" for value in point] for point in points]
        csv.writer(file, lineterminator="\n").writerows([Point._fields, *rows])
    series = Series("", [(point.core_hours, point.elo, point.elo_low, point.elo_high) for point in points])
    (DOCS / "elo.svg").write_text(
        Chart("", "core-hours", "Elo against reference at 10,000 nodes", [series], wide=True).svg()
    )


def checkpoints_to_rate(run: RunFolder, inherited_hours: float, rated_hours: float) -> dict[int, float]:
    """The core-hours at each update that is nearest to a doubling past `rated_hours`, and at the last."""
    hours = {at: inherited_hours + read_checkpoint(run, at).state.total.core_hours for at in stored_updates(run)}
    last = max(hours.values())
    doublings = [REFERENCE_CORE_HOURS * 2**count for count in range(round(math.log2(last / REFERENCE_CORE_HOURS)))]
    goals = [*(goal for goal in doublings if goal > max(inherited_hours, rated_hours)), last]
    nearest = [min(hours, key=lambda at, goal=goal: abs(hours[at] - goal)) for goal in goals]
    return {at: hours[at] for at in nearest if round(hours[at], 1) > rated_hours}


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("player", help="a run, or one network with --core_hours")
    hours_flags = flags.add_mutually_exclusive_group(required=True)
    hours_flags.add_argument("--inherited_hours", type=float, help="of the network that the run began as")
    hours_flags.add_argument("--core_hours", type=float, help="of the one network")
    flags.add_argument("--games", type=int, default=600, help="for each point")
    options, rest = flags.parse_known_args()
    points = stored_points()
    if options.core_hours is None:
        run = RunFolder.find(options.player, options.runs_dir)
        checkpoints = checkpoints_to_rate(run, options.inherited_hours, points[-1].core_hours)
        players = {f"{run.place}@{update}": hours for update, hours in checkpoints.items()}
    elif options.core_hours > points[-1].core_hours:
        players = {options.player: options.core_hours}
    else:
        flags.error(f"docs/elo.csv already goes to {points[-1].core_hours} core-hours; cut its last rows first")
    for player, hours in players.items():
        result = report_match(player, "reference", "--nodes", NODES, "--games", options.games, *rest)
        figures = {name: round(result[name]) for name in ("elo", "elo_low", "elo_high", "games")}
        points.append(Point(core_hours=round(hours, 1), **figures))
        store(points)
    first, last = points[0], points[-1]
    print(f"{(last.elo - first.elo) / math.log2(last.core_hours / first.core_hours):.0f} Elo a doubling")


if __name__ == "__main__":
    main()
