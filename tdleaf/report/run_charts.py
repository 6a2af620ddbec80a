"""The charts of runs. Curves share an axis only if they share a scale."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence

from tdleaf.matches.elo import Elo
from tdleaf.ratings.ratings import landmarks
from tdleaf.ratings.snapshots import Snapshot
from tdleaf.report.charts import Chart, Series
from tdleaf.report.reported_run import ReportedRun

_Point = Sequence[float | None]
_TD_ERROR_NOTE = (
    "TD error is how much the value changes from one move to the next. It does not measure strength. "
    "It can rise as the network learns, because a trained network tells more positions apart."
)


def _with_interval(elo: Elo | None) -> _Point:
    if elo and elo.bound:
        return (elo.elo_low, elo.elo_low, math.inf) if elo.elo > 0 else (elo.elo_high, -math.inf, elo.elo_high)
    return dataclasses.astuple(elo) if elo else (None,)


class RunCharts:
    def __init__(self, runs: Sequence[ReportedRun]) -> None:
        self._runs = runs
        is_long = max(own.core_seconds for run in runs for own in run.status.networks) > 2 * 3600
        self.time_label = "core-hours" if is_long else "core-minutes"
        self.time_unit = 3600 if is_long else 60

    def time_text(self, core_seconds: float) -> str:
        """The whole page uses one unit of time."""
        amount = max(core_seconds, 0) / self.time_unit
        return f"{amount:,.{2 if amount < 1 else 1}f} {self.time_label}"

    def _by_snapshot(self, runs: Sequence[ReportedRun], point: Callable[[Snapshot], _Point]) -> list[Series]:
        return [
            Series(label, [(each.core_seconds / self.time_unit, *point(each)) for each in snapshots])
            for run in runs
            for label, snapshots in run.snapshots.items()
        ]

    def _marks(self, runs: Sequence[ReportedRun]) -> list[tuple[float, str]]:
        return [
            (change.core_seconds / self.time_unit, (f"{run.name}: " if runs[1:] else "") + (change.text or "resumed"))
            for run in runs
            for change in run.changes
            if change.core_seconds
        ]

    def _ratings(self, game: str) -> Chart:
        runs = [run for run in self._runs if run.config.game == game]
        label = f"Elo against {runs[0].anchor}"
        levels = {name: elo for name, elo in landmarks(runs[0].anchor).items() if "/" not in name}
        parents = {f"parent of {run.name}": run.parent_rating for run in runs}
        levels |= {name: elo for name, elo in parents.items() if elo is not None}
        series = self._by_snapshot(runs, lambda each: _with_interval(each.estimate()))
        title = label if len(runs) == len(self._runs) else f"{label} in {game}"
        return Chart(title, self.time_label, "Elo", series, wide=True, marks=self._marks(runs), levels=levels)

    def strength(self) -> list[Chart]:
        return [self._ratings(game) for game in dict.fromkeys(run.config.game for run in self._runs)]

    def _td_errors(self, game: str) -> Chart:
        points: dict[str, list[_Point]] = {}
        runs = [run for run in self._runs if run.config.game == game]
        for run in runs:
            for own in (own for progress in run.records_of("progress") for own in progress.networks):
                points.setdefault(run.label(own.name), []).append((own.core_seconds / self.time_unit, own.td_error))
        title = "TD error" if len(runs) == len(self._runs) else f"TD error in {game}"
        series = [Series(label, own) for label, own in points.items()]
        return Chart(
            title, self.time_label, "mean absolute error", series, marks=self._marks(runs), note=_TD_ERROR_NOTE
        )

    def _by_host(self, key: str) -> list[Series]:
        points: dict[str, list[_Point]] = {}
        for run in self._runs:
            for record in run.records:
                for host in record.get("hosts") or ():
                    if host["workers"] or host["trainers"]:
                        label = host["host"] if len(self._runs) == 1 else f"{run.name}: {host['host']}"
                        points.setdefault(label, []).append((record["core_seconds"] / self.time_unit, host[key]))
        return [Series(label, own) for label, own in points.items()]

    def learning(self) -> list[Chart]:
        snapshots = [each for run in self._runs for own in run.snapshots.values() for each in own]
        true_errors = self._by_snapshot(self._runs, lambda each: [each.true_error])
        charts = [
            *map(self._td_errors, dict.fromkeys(run.config.game for run in self._runs)),
            Chart("Throughput by host", self.time_label, "positions a second", self._by_host("positions_per_second")),
            Chart("Gradient staleness by host", self.time_label, "updates", self._by_host("staleness")),
            Chart("Error against the solved game", self.time_label, "RMS error", true_errors),
        ]
        for name in sorted({name for each in snapshots for name in each.suites}):
            points = self._by_snapshot(self._runs, functools.partial(_suite_points, name))
            charts.append(Chart(f"Suite {name}", self.time_label, "points", points))
        for name, limit in sorted({(name, own.limit) for each in snapshots for name, own in each.engines.items()}):
            shares = self._by_snapshot(self._runs, functools.partial(_engine_share, name, limit))
            charts.append(Chart(f"Against {name}, at {limit}", self.time_label, "% of the points", shares))
        return [chart for chart in charts if chart.has_a_curve]


def _suite_points(name: str, snapshot: Snapshot) -> _Point:
    return [snapshot.suites[name].points if name in snapshot.suites else None]


def _engine_share(name: str, limit: str, snapshot: Snapshot) -> _Point:
    score = snapshot.engines.get(name)
    if not score or score.limit != limit:
        return [None]
    return [100 * (score.wins + score.draws / 2) / (score.wins + score.draws + score.losses)]
