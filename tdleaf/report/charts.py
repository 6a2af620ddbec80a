"""Line charts. `chart.svg` draws them, in percent of the plot, so that one picture fits any width.

A live report is drawn anew with each rating. Matplotlib would take thirty times as long over that.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tdleaf.report.templates import render

_MAX_POINTS, _MAX_LABELS, _MAX_MARKS = 400, 16, 12
_TICKS = 5
_SUFFIXES = {1e9: "G", 1e6: "M", 1e3: "k"}


@dataclass(frozen=True)
class Series:
    """Each point is (x, y), or (x, y, low, high) with an interval. An endless interval is drawn as a bound."""

    label: str
    points: Sequence[Sequence[float | None]]

    @property
    def shown(self) -> list[Any]:
        """The known points, thinned so that the last one stays."""
        points = [point for point in self.points if point[1] is not None]
        step = len(points) // _MAX_POINTS + 1
        return points[(len(points) - 1) % step :: step]

    @property
    def without_bounds(self) -> list[Any]:
        """The curve leaves a mere bound out, because the true value may lie far from it."""
        return [point for point in self.shown if all(map(math.isfinite, point))]


class Axis:
    """It spans the `values`, and has ticks at round numbers."""

    def __init__(self, values: Sequence[float], margin: float = 0.03) -> None:
        low, high = min(values), max(values)
        span = high - low or abs(high) or 1
        self._low, self._high = low - margin * span, low + (1 + margin) * span
        power = 10 ** math.floor(math.log10(span / _TICKS))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= span / _TICKS)
        self._ticks = [step * count for count in range(math.ceil(self._low / step), math.floor(self._high / step) + 1)]

    def percent(self, value: float) -> float:
        return round(100 * (value - self._low) / (self._high - self._low), 2)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        unit = next((unit for unit in _SUFFIXES if self._high >= 10 * unit), 1)
        return [(tick, f"{tick / unit:.6g}{_SUFFIXES.get(unit, '') if tick else ''}") for tick in self._ticks]


@dataclass(frozen=True)
class Chart:
    """`marks` are upright lines, each with its x and its label. `levels` are flat lines, by their labels."""

    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    wide: bool = False
    marks: Sequence[tuple[float, str]] = ()
    levels: Mapping[str, float] = field(default_factory=dict)
    note: str = ""

    @property
    def has_a_curve(self) -> bool:
        """One point, or a line that stays at 0, shows nothing."""
        return any(len(series.shown) > 1 and any(point[1] for point in series.shown) for series in self.series)

    def svg(self) -> str:
        curves, marks = [series for series in self.series if series.shown], self.marks[-_MAX_MARKS:]
        points = [point for series in curves for point in series.shown]
        heights = [height for point in points for height in point[1:] if math.isfinite(height)]
        return render(
            "chart.svg",
            chart=self,
            curves=curves,
            legend=curves if 1 < len(curves) <= _MAX_LABELS else [],
            marks=marks,
            x_axis=Axis([0, *(point[0] for point in points), *(x for x, _ in marks)]),
            y_axis=Axis([*heights, *self.levels.values()] or [0], margin=0.07),
            inf=math.inf,
        )
