"""Gathers what runs have stored into one self-contained page."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tdleaf.config.settings import DEFAULT_GAME
from tdleaf.errors import InputError
from tdleaf.matches.players import PlayerSpec, checked_game
from tdleaf.matches.score import SuiteScore
from tdleaf.report.anatomy import PIECES, Anatomy, played_positions
from tdleaf.report.charts import Chart, Series
from tdleaf.report.patterns import pattern_worths
from tdleaf.report.reported_run import ReportedRun
from tdleaf.report.run_charts import RunCharts
from tdleaf.report.sample_game import sample_game
from tdleaf.report.templates import write_page
from tdleaf.runs.folder import RunFolder
from tdleaf.system.user_code import is_user_code

REPORT_FILE = "report.html"
_MAX_WARNINGS = 100
_GROWTH_FOR_NEW_INSIDES = 1.25


@dataclass
class _Insides:
    """What a run's strongest network has learned. All but `game` are for chess."""

    label: str
    positions: int
    game: list[dict[str, Any]] = field(default_factory=list)
    chart: Chart | None = None
    piece_values: list[tuple[str, float, float]] = field(default_factory=list)
    maps: list[dict[str, Any]] = field(default_factory=list)
    patterns: list[tuple[str, list[int]]] = field(default_factory=list)


def _insides(run: ReportedRun, named_game: str | None, charts: RunCharts) -> _Insides:
    insides = _Insides(run.label(run.leader), run.status.positions)
    if not run.stages:
        return insides
    latest = run.stages[-1].weights
    try:
        player = PlayerSpec(
            run.name, checked_game(latest, named_game if is_user_code(latest.game) else None, run.name), latest
        )
    except InputError:  # a custom game's code runs only if the user has named it
        return insides
    insides.game = sample_game(player)
    if player.game == DEFAULT_GAME:
        anatomy = Anatomy(played_positions(latest))
        times = [stage.counters.cpu_us / 1e6 / charts.time_unit for stage in run.stages]
        values = [anatomy.piece_values(stage.weights) for stage in run.stages]
        by_piece = zip(PIECES, zip(*values, strict=True), strict=False)
        series = [Series(piece, list(zip(times, own, strict=True))) for piece, own in by_piece]
        insides.chart = Chart("Piece values", charts.time_label, "centipawns", series)
        insides.piece_values = list(zip(PIECES, values[0], values[-1], strict=False))
        insides.maps = [
            {"update": each.counters.updates, "maps": anatomy.square_maps(each.weights)} for each in run.stages
        ]
        insides.patterns = pattern_worths(latest)
    return insides


KeptInsides = dict[str, _Insides]


def _recent_insides(run: ReportedRun, game: str | None, charts: RunCharts, kept: KeptInsides) -> _Insides:
    """Looking inside a network is the slow part of a report, so it is repeated only when the run has grown."""
    if run.name not in kept or run.status.positions > _GROWTH_FOR_NEW_INSIDES * kept[run.name].positions:
        kept[run.name] = _insides(run, game, charts)
    return kept[run.name]


def _suite_tables(runs: Sequence[ReportedRun]) -> dict[str, dict[str, SuiteScore]]:
    """By suite, each network's latest score."""
    tables: dict[str, dict[str, SuiteScore]] = {}
    for run in runs:
        for label, snapshots in run.snapshots.items():
            for name, score in (entry for snapshot in snapshots for entry in snapshot.suites.items()):
                tables.setdefault(name, {})[label] = score
    return tables


def write_report(
    folders: Sequence[RunFolder], path: Path, game: str | None = None, kept: KeptInsides | None = None
) -> None:
    """`kept` carries the slow parts from one report of a live run to the next."""
    names = [folder.name for folder in folders]
    runs = [ReportedRun(folder, folder.name if names.count(folder.name) == 1 else folder.place) for folder in folders]
    charts = RunCharts(runs)
    warnings = {run.name: [record for record in run.records if record["kind"] == "warning"] for run in runs}
    write_page(
        "page.html",
        path,
        title=", ".join(run.name for run in runs),
        runs=runs,
        is_live=any(run.is_live for run in runs),
        strength_charts=charts.strength(),
        learning_charts=charts.learning(),
        engines=[
            (run.label(own.name), name, score)
            for run in runs
            for own in run.status.networks
            for name, score in own.engines.items()
        ],
        suites=_suite_tables(runs),
        insides=[_recent_insides(run, game, charts, {} if kept is None else kept) for run in runs],
        pieces=PIECES,
        warnings=[(name, record) for name, own in warnings.items() for record in own[-_MAX_WARNINGS:]],
        copies=[(run, record) for run in runs for record in run.records_of("copy")],
        changes=[(run.name, change) for run in runs for change in run.changes],
        settings=[run.settings() for run in runs],
    )
