"""Plots a run's ratings against core-minutes, for the manual.

They are shown against its last snapshot. `material` loses nearly every game, so the distance to it is far less sure.
"""

from pathlib import Path

from common import parser

from tdleaf.evaluation.ratings import Ratings
from tdleaf.report.charts import Chart, Series
from tdleaf.runs.folder import RunFolder

if __name__ == "__main__":
    flags = parser(__doc__)
    flags.add_argument("run")
    options = flags.parse_args()
    ratings = Ratings.of(RunFolder.find(options.run, options.runs_dir))
    history, points = ratings.history("main"), []
    for name in history:
        elo, margin = ratings.ladder.lead(name, over=history[-1])
        points.append((ratings.snapshots[name]["core_seconds"] / 60, elo, elo - margin, elo + margin))
    chart = Chart("", "core-minutes", "Elo against the last snapshot", [Series(options.run, points)], wide=True)
    (Path(__file__).parent.parent / "docs" / "elo.svg").write_bytes(chart.svg())
