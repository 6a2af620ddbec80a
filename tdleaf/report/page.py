"""Gathers what runs have stored into one self-contained page."""

import contextlib
import dataclasses
import datetime
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jinja2

from tdleaf.envs.game import BUILT_IN, same_game
from tdleaf.envs.trust import remembered
from tdleaf.evaluation.bench import bench_positions
from tdleaf.evaluation.players import PlayerSpec
from tdleaf.evaluation.ratings import Ratings
from tdleaf.evaluation.run_status import stored_status
from tdleaf.nn.weights import Weights
from tdleaf.report.anatomy import PIECES, Anatomy
from tdleaf.report.charts import Chart, Series
from tdleaf.report.sample_game import sample_game
from tdleaf.runs.checkpoints import Damaged, read_checkpoint, stored_updates
from tdleaf.runs.files import write_whole
from tdleaf.runs.folder import RunFolder
from tdleaf.runs.metrics import Record, read_metrics
from tdleaf.search.chess_search import ChessSearcher
from tdleaf.version import __version__

REPORT_FILE = "report.html"
_MAX_STAGES = 6
_MAX_WARNINGS = 100


class _Run:
    def __init__(self, folder: RunFolder, name: str) -> None:
        self.folder, self.name, self.config = folder, name, folder.config()
        self.status, self.ratings, self._records = stored_status(folder), Ratings.of(folder), read_metrics(folder)

    def records(self, kind: str) -> list[Record]:
        return [record for record in self._records if record["kind"] == kind]

    def label(self, network: str) -> str:
        return self.name if self.config.population == 1 else f"{self.name}@{network}"

    def rated(self, network: str) -> list[dict[str, Any]]:
        return [self.ratings.describe(name) for name in self.ratings.history(network)]

    @property
    def leader(self) -> str:
        """The network whose insides are shown."""
        return max(self.status["networks"], key=lambda own: (own["elo"] is not None, own["elo"]))["name"]

    @functools.cached_property
    def stages(self) -> list[tuple[int, float, Weights]]:
        """The leader's update, core-hours and weights at some of its checkpoints."""
        updates, found = stored_updates(self.folder), []
        count = min(len(updates), _MAX_STAGES)
        for place in sorted({round(step * (len(updates) - 1) / max(count - 1, 1)) for step in range(count)}):
            with contextlib.suppress(Damaged):  # also one that a live run has just thinned away
                checkpoint = read_checkpoint(self.folder, updates[place])
                counters = checkpoint.counters[self.leader]
                found.append((counters["updates"], counters["cpu_us"] / 3.6e9, checkpoint.weights[self.leader]))
        return found

    def by_network(self, key: str) -> Iterator[Series]:
        for index, network in enumerate(self.config.network_names()):
            own = [record["networks"][index] for record in self.records("progress")]
            yield Series(self.label(network), [(each["core_seconds"] / 3600, each[key]) for each in own])

    def by_host(self, key: str, prefix: str) -> Iterator[Series]:
        """Against minutes of training, leaving out the time between starts."""
        points: dict[str, list[tuple[float, float]]] = {}
        minutes, last = 0.0, None
        for record in self._records:
            minutes, last = (
                minutes + (record["time"] - last) / 60 if last and record["kind"] != "start" else minutes,
                record["time"],
            )
            for host in record.get("hosts", ()):
                if host["workers"] or host["trainers"]:
                    points.setdefault(host["host"], []).append((minutes, host[key]))
        return (Series(prefix + host, own) for host, own in points.items())


def _rating_series(runs: list[_Run], point: Callable[[dict[str, Any]], list[Any]]) -> list[Series]:
    return [
        Series(run.label(network), [(each["core_seconds"] / 3600, *point(each)) for each in run.rated(network)])
        for run in runs
        for network in run.config.network_names()
    ]


def _charts(runs: list[_Run]) -> dict[str, list[Chart]]:
    def by_host(key: str) -> list[Series]:
        return [series for run in runs for series in run.by_host(key, f"{run.name}: " * (len(runs) > 1))]

    def suite_chart(name: str) -> Chart:
        points = _rating_series(runs, lambda each: [each.get("suites", {}).get(name, {}).get("points")])
        return Chart(f"Suite {name}", "core-hours", "points", points)

    hours, suites = (
        "core-hours",
        {name for run in runs for each in run.ratings.snapshots.values() for name in each.get("suites", ())},
    )
    elo = _rating_series(runs, lambda each: [each["elo"], each["elo_low"], each["elo_high"]])
    groups = {
        "strength": [Chart("Elo, with 95% intervals", hours, "Elo over material", elo, wide=True)],
        "learning": [
            Chart(
                "TD error", hours, "mean absolute error", [each for run in runs for each in run.by_network("td_error")]
            ),
            Chart("Throughput by host", "minutes", "positions a second", by_host("positions_per_second")),
            Chart("Gradient staleness by host", "minutes", "updates", by_host("staleness")),
            Chart(
                "Error against the solved game",
                hours,
                "RMS error",
                _rating_series(runs, lambda each: [each.get("true_error")]),
            ),
            *map(suite_chart, sorted(suites)),
        ],
    }
    return {name: [chart for chart in charts if not chart.is_empty] for name, charts in groups.items()}


def _suite_tables(runs: list[_Run]) -> dict[str, dict[str, Any]]:
    """Suite -> network's label -> its latest score."""
    tables: dict[str, dict[str, Any]] = {}
    for run in runs:
        for network in run.config.network_names():
            for snapshot in run.rated(network):
                for name, score in snapshot.get("suites", {}).items():
                    tables.setdefault(name, {})[run.label(network)] = score
    return tables


def _insides(run: _Run, game: str | None) -> dict[str, Any]:
    """A custom game's code runs only if the user has named it."""
    insides: dict[str, Any] = {"label": run.label(run.leader), "maps": [], "game": []}
    game = run.config.game if run.config.game in BUILT_IN else game or remembered(run.config.game)
    if run.stages and game and same_game(game, run.config.game):
        insides["game"] = sample_game(PlayerSpec(run.name, game, run.stages[-1][2]))
    if run.stages and run.config.game == "chess":
        anatomy = Anatomy(bench_positions(ChessSearcher(run.stages[-1][2], megabytes=1)))
        values = [(hours, anatomy.piece_values(weights)) for _, hours, weights in run.stages]
        series = [
            Series(piece, [(hours, own[kind]) for hours, own in values]) for kind, piece in enumerate(PIECES[:-1])
        ]
        insides["chart"] = Chart("Piece values", "core-hours", "centipawns", series)
        insides["values"] = list(zip(PIECES, values[0][1], values[-1][1], strict=False))
        insides["maps"] = [
            {"update": update, "maps": anatomy.square_maps(weights)} for update, _, weights in run.stages
        ]
    return insides


def write_report(folders: list[RunFolder], path: Path, game: str | None = None) -> None:
    names = [folder.name for folder in folders]
    runs = [_Run(folder, folder.name if names.count(folder.name) == 1 else folder.place) for folder in folders]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("tdleaf.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.filters["clock"] = lambda seconds: f"{datetime.datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M:%S}"
    templates.filters["number"] = "{:,.0f}".format
    page = templates.get_template("page.html").render(
        runs=runs,
        charts=_charts(runs),
        suites=_suite_tables(runs),
        insides=[_insides(run, game) for run in runs],
        pieces=PIECES,
        warnings=[(run.name, record) for run in runs for record in run.records("warning")[-_MAX_WARNINGS:]],
        copies=[(run, record) for run in runs for record in run.records("copy")],
        settings=[dataclasses.asdict(run.config) for run in runs],
        version=__version__,
    )
    write_whole(path, page.encode(errors="replace"))
