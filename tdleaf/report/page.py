"""Gathers what runs have stored into one self-contained page."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tdleaf.agents.game_kinds import kind_of
from tdleaf.matches.score import SuiteScore
from tdleaf.report.reported_run import ReportedRun
from tdleaf.report.run_charts import RunCharts
from tdleaf.report.templates import write_page
from tdleaf.runs.folder import RunFolder

if TYPE_CHECKING:
    from tdleaf.report.insides import Insides

_MAX_WARNINGS = 100
_ASKED_FOR_SECONDS = 60  # how long the page of a live run counts as news, if nothing will rewrite it


def _suite_tables(runs: Sequence[ReportedRun]) -> dict[str, dict[str, SuiteScore]]:
    """By suite, each network's latest score."""
    tables: dict[str, dict[str, SuiteScore]] = {}
    for run in runs:
        for label, snapshots in run.snapshots.items():
            for name, score in (entry for snapshot in snapshots for entry in snapshot.suites.items()):
                tables.setdefault(name, {})[label] = score
    return tables


def write_runs(
    runs: Sequence[ReportedRun], insides: Sequence["Insides | None"], path: Path, next_seconds: float | None
) -> None:
    charts = RunCharts(runs)
    warnings = {run.name: [record for record in run.records if record["kind"] == "warning"] for run in runs}
    write_page(
        "page.html",
        path,
        next_seconds,
        title=", ".join(run.name for run in runs),
        runs=runs,
        time_label=charts.time_label,
        time_text=charts.time_text,
        landmarks={name: text for run in runs for name, text in kind_of(run.config.game).landmark_meanings.items()},
        strength_charts=charts.strength(),
        learning_charts=charts.learning(),
        engines=[
            (run.label(own.name), name, score)
            for run in runs
            for own in run.status.networks
            for name, score in own.engines.items()
        ],
        suites=_suite_tables(runs),
        insides=[own.for_page(run, charts) for run, own in zip(runs, insides, strict=True) if own],
        warnings=[(name, record) for name, own in warnings.items() for record in own[-_MAX_WARNINGS:]],
        copies=[(run, record) for run in runs for record in run.records_of("copy")],
        changes=[(run.name, change) for run in runs for change in run.changes if change.text],
        settings=[run.settings() for run in runs],
    )


def write_report(folders: Sequence[RunFolder], path: Path, game: str | None = None) -> None:
    from tdleaf.report.insides import Insides  # which loads the engine

    names = [folder.name for folder in folders]
    runs = [ReportedRun(folder, folder.name if names.count(folder.name) == 1 else folder.place) for folder in folders]
    is_live = any(run.is_live for run in runs)
    write_runs(runs, [Insides.of(run, game) for run in runs], path, _ASKED_FOR_SECONDS if is_live else None)
