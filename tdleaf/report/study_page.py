"""A study's page, and its curves."""

import dataclasses
from pathlib import Path

from tdleaf.report.charts import Chart, Series
from tdleaf.report.templates import REPORT_FILE, write_page
from tdleaf.study.plan import Study, shared_settings
from tdleaf.study.results import StudyResults

_PROGRESS_SECONDS = 60  # a run reports its progress at least this often


def study_charts(study: StudyResults) -> dict[str, Chart]:
    """By what they are drawn against."""

    def chart(x_label: str, field: str) -> Chart:
        series = [
            Series(
                arm.label,
                [(getattr(at, field), at.rating.elo, at.rating.elo_low, at.rating.elo_high) for at in arm.curve],
            )
            for arm in study.ranked
        ]
        return Chart(f"Elo by {x_label}, with 95% intervals", x_label, "Elo on the study's scale", series, wide=True)

    charts = {"positions": chart("positions", "positions"), "core-hours": chart("core-hours", "core_hours")}
    name, *others = study.arms[0].settings
    if not others and all(type(arm.settings[name]) in (int, float) for arm in study.arms):
        points = sorted((arm.settings[name], *dataclasses.astuple(arm.last.rating)) for arm in study.arms)
        title = f"Elo by {name}, with 95% intervals"
        charts["setting"] = Chart(title, name, "Elo on the study's scale", [Series("", points)], wide=True)
    return charts


def write_study_report(study: StudyResults, path: Path) -> None:
    charts = list(study_charts(study).values())
    write_page("study.html", path, title=study.name, settings=study.settings, results=study, charts=charts)


def write_study_progress(study: Study, path: Path, activity: str) -> None:
    """The page of a study that has no results yet."""
    folders = [(arm.label, seed, study.run_folder(arm, seed)) for arm, seed in study.runs]
    runs = [(label, seed, run.exists(REPORT_FILE) and f"{run.name}/{REPORT_FILE}") for label, seed, run in folders]
    values = {"settings": shared_settings(study), "results": None, "activity": activity, "runs": runs}
    write_page("study.html", path, _PROGRESS_SECONDS, title=study.folder.name, **values)
