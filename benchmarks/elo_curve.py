"""Plots a run's ratings against core-minutes, for the manual."""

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
    points = [
        (own["core_seconds"] / 60, own["elo"], own["elo_low"], own["elo_high"])
        for own in map(ratings.describe, ratings.history("main"))
    ]
    chart = Chart("", "core-minutes", "Elo over material", [Series(options.run, points)], wide=True)
    (Path(__file__).parent.parent / "docs" / "elo.svg").write_bytes(chart.svg())
