"""Line charts, as SVG pictures."""

import base64
import io
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

COLOURS = ("#2a6fb0", "#d9730d", "#2e8b57", "#b03a5b", "#7a5bb0", "#8a6d3b", "#1b9aaa", "#666666")
_DASHES = ("-", "--", ":")
_MAX_POINTS, _MAX_LABELS, _MAX_MARKS = 400, 16, 12
_LABEL_CHARACTERS = 44
_STYLE = {"font.size": 10, "text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "tdleaf"}


@dataclass(frozen=True)
class Series:
    """Each point is (x, y), or (x, y, low, high) with an interval. An endless interval is drawn as a bound."""

    label: str
    points: Sequence[Sequence[float | None]]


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
    def is_empty(self) -> bool:
        return not any(point[1] is not None for series in self.series for point in series.points)

    @property
    def has_a_curve(self) -> bool:
        """One point, or a line that stays at 0, shows nothing."""
        values = [[point[1] for point in series.points if point[1] is not None] for series in self.series]
        return any(len(own) > 1 and any(own) for own in values)

    def narrowed(self) -> "Chart":
        return replace(self, wide=False)

    def _draw_series(self, axes: Axes) -> dict[Any, str]:
        """Returns each line's label."""
        labels = {}
        for index, series in enumerate(self.series):
            if points := [point for point in series.points if point[1] is not None]:
                step = len(points) // _MAX_POINTS + 1
                interval: list[Any]
                x, y, *interval = zip(*points[(len(points) - 1) % step :: step], strict=True)
                colour = COLOURS[index % len(COLOURS)]
                dashes = _DASHES[index // len(COLOURS) % len(_DASHES)]
                (line,) = axes.plot(x, y, dashes, color=colour, marker="." if len(x) < 50 else None)
                labels[line] = series.label[:_LABEL_CHARACTERS]
                for marker, ends in zip("v^", interval, strict=False):
                    bounds = np.isinf(ends)
                    axes.plot(np.array(x)[bounds], np.array(y)[bounds], marker, color=colour)
                interval = [np.where(np.isinf(ends), y, ends) for ends in interval]
                if interval and len(x) > 1:
                    axes.fill_between(x, interval[0], interval[1], color=colour, alpha=0.15, linewidth=0)
                elif interval:
                    axes.vlines(x, interval[0], interval[1], color=colour, alpha=0.4)
        return labels

    def _draw_axes(self, axes: Axes) -> None:
        for x, label in self.marks[-_MAX_MARKS:]:
            axes.axvline(x, color="#59636e", linestyle=":", linewidth=1)
            upright: dict[str, Any] = {"rotation": 90, "fontsize": 8, "ha": "left", "va": "bottom"}
            axes.text(x, 0.02, label[:_LABEL_CHARACTERS], transform=axes.get_xaxis_transform(), **upright)
        for label, y in self.levels.items():
            axes.axhline(y, color="#59636e", linestyle="--", linewidth=0.8)
            beside: dict[str, Any] = (
                {"x": 0.5, "ha": "center"} if label.startswith("parent") else {"x": 1, "ha": "right"}
            )
            axes.text(y=y, s=label[:_LABEL_CHARACTERS], transform=axes.get_yaxis_transform(), va="bottom", **beside)
        axes.set(xlabel=self.x_label, ylabel=self.y_label)
        axes.set_xlim(left=0)
        axes.xaxis.set_major_locator(MaxNLocator(8 if self.wide else 4))
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        for axis in (axes.xaxis, axes.yaxis):
            if axis.get_view_interval()[1] >= 10_000:
                axis.set_major_formatter(EngFormatter(sep=""))

    def svg(self) -> bytes:
        picture = io.BytesIO()
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
            warnings.simplefilter("ignore")  # of glyphs that the browser will have
            figure = Figure(figsize=(9, 3.4) if self.wide else (4.6, 3), layout="constrained")
            axes = figure.subplots()
            labels = self._draw_series(axes)
            self._draw_axes(axes)
            if 1 < len(labels) <= _MAX_LABELS:
                line_characters = 110 if self.wide else 55
                columns = max(line_characters // (max(map(len, labels.values())) + 8), 1)
                figure.legend(
                    list(labels), list(labels.values()), loc="outside upper center", ncols=columns, frameon=False
                )
            figure.savefig(picture, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        return picture.getvalue()

    def address(self) -> str:
        """As a picture's source, nothing in a label can act on the page."""
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg()).decode()
