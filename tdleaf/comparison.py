"""A whole study, for `tdleaf compare` and `tdleaf.compare`: its plan, training, rating and files."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tdleaf.cluster.ps.environment import load_tensorflow
from tdleaf.report.study_page import study_charts, write_study_progress, write_study_report
from tdleaf.report.templates import REPORT_FILE
from tdleaf.runs.lock import hold
from tdleaf.study.plan import Study, plan_study, store_plan
from tdleaf.study.rating import rate_study
from tdleaf.study.results import RESULTS_FILE, StudyResults
from tdleaf.study.training import train_study
from tdleaf.system.files import json_bytes, write_whole
from tdleaf.system.processes import CONTEXT

_log = logging.getLogger(__name__)


def _write_summaries(study: Study, results: StudyResults, folder: Path) -> None:
    """TensorBoard gets a series for each arm, beside those of the arm's runs."""
    load_tensorflow()
    from tdleaf.cluster.ps.hooks import Summaries

    summaries = Summaries(folder)
    for arm, result in zip(study.arms, results.arms, strict=True):
        series = arm.run_name(0).rpartition(",")[0]
        summaries.forget_after(series, -1)
        for point in result.curve:
            figures = {f"study/{name}": value for name, value in dataclasses.asdict(point.rating).items()}
            summaries.write(series, round(point.positions), figures)


def run_study(
    name: str, settings: Mapping[str, Any], varied: Mapping[str, Sequence[Any]], seeds: int, games: int, nodes: int
) -> tuple[Study, StudyResults]:
    """Each run's last network is rated by so many `games`, at so many `nodes` in chess."""
    study = plan_study(name, settings, varied, seeds)
    with hold(Path(study.folder.root)) as held:
        store_plan(study)
        show = partial(write_study_progress, study, held.path / REPORT_FILE)
        show("Beginning")
        _log.info("To watch the study, open %s", held.place / REPORT_FILE)
        train_study(study, show)
        results = rate_study(study, games, nodes, show)
        write_whole(held.path / RESULTS_FILE, json_bytes(results))
        write_whole(held.path / "results.csv", results.as_csv().encode())
        for axis, chart in study_charts(results).items():
            write_whole(held.path / f"by-{axis}.svg", chart.svg().encode(errors="replace"))
        writer = CONTEXT.Process(target=_write_summaries, args=(study, results, held.path))
        writer.start()  # in a process of its own, because loading TensorFlow would change the caller's settings for it
        writer.join()
        write_study_report(results, held.path / REPORT_FILE)
    return study, results
