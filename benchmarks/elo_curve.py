"""Rates a long run at each doubling of its core-hours, and plots that for the manual."""

import math
from pathlib import Path

from common import parser, tdleaf_json

from tdleaf.report.charts import Chart, Series
from tdleaf.runs.checkpoints import read_checkpoint, stored_updates
from tdleaf.runs.folder import RunFolder


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("run")
    flags.add_argument("--games", type=int, default=200, help="between each two")
    options, rest = flags.parse_known_args()
    run = RunFolder.find(options.run, options.runs_dir)
    hours = {f"{run.place}@{at}": read_checkpoint(run, at).state.total.core_hours for at in stored_updates(run)}
    last = max(hours.values())
    wanted = [*(2**doublings for doublings in range(round(math.log2(last)))), last]
    names = [min(hours, key=lambda name, goal=goal: abs(hours[name] - goal)) for goal in wanted]
    listed = tdleaf_json("rate", *names, "reference", "--nodes", 10_000, "--games", options.games, *rest)["ratings"]
    ratings = {each["name"]: (each["elo"], each["elo_low"], each["elo_high"]) for each in listed}
    points = [(hours[name], *ratings[name]) for name in names]
    for point in points:
        print("{:.2f} core-hours: {:+.0f} [{:+.0f}, {:+.0f}]".format(*point))
    print(f"{(points[-1][1] - points[0][1]) / math.log2(points[-1][0] / points[0][0]):.0f} Elo a doubling")
    chart = Chart("", "core-hours", "Elo against reference", [Series(options.run, points)], wide=True)
    (Path(__file__).parent.parent / "docs" / "elo.svg").write_bytes(chart.svg())


if __name__ == "__main__":
    main()
