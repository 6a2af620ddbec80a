"""Line charts, as SVG pictures."""

import base64
import io
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

COLOURS = ("#2a6fb0", "#d9730d", "#2e8b57", "#b03a5b", "#7a5bb0", "#8a6d3b", "#1b9aaa", "#666666")
_MAX_POINTS = 400
_STYLE = {"font.size": 10, "text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "tdleaf"}


@dataclass(frozen=True)
class Series:
    """Each point is (x, y), or (x, y, low, high) with an interval."""

    label: str
    points: Sequence[Sequence[float | None]]


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    wide: bool = False

    @property
    def is_empty(self) -> bool:
        return not any(point[1] is not None for series in self.series for point in series.points)

    def narrowed(self) -> "Chart":
        return replace(self, wide=False)

    def svg(self) -> bytes:
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
            warnings.simplefilter("ignore")  # of glyphs that the browser will have
            figure = Figure(figsize=(9, 3.4) if self.wide else (4.6, 3), layout="constrained")
            axes, lines, labels = figure.subplots(), [], []
            for index, series in enumerate(self.series):
                if points := [point for point in series.points if point[1] is not None]:
                    x, y, *interval = zip(*points[::-1][:: len(points) // _MAX_POINTS + 1][::-1], strict=True)
                    colour, dashes = COLOURS[index % len(COLOURS)], ("-", "--", ":")[index // len(COLOURS) % 3]
                    lines += axes.plot(x, y, dashes, color=colour, marker="." if len(x) < 50 else None)
                    labels.append(series.label[:32])
                    if interval:
                        axes.fill_between(x, interval[0], interval[1], color=colour, alpha=0.15, linewidth=0)
            axes.set(xlabel=self.x_label, ylabel=self.y_label)
            axes.set_xlim(left=0)
            axes.grid(alpha=0.25)
            axes.spines[["top", "right"]].set_visible(False)
            if axes.get_ylim()[1] >= 10_000:
                axes.yaxis.set_major_formatter(EngFormatter(sep=""))
            if 1 < len(lines) <= 16:
                figure.legend(lines, labels, loc="outside upper center", ncols=5 if self.wide else 3, frameon=False)
            figure.savefig(
                picture := io.BytesIO(), format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
            )
        return picture.getvalue()

    def address(self) -> str:
        """As a picture's source, nothing in a label can act on the page."""
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg()).decode()
