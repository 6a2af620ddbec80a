"""Fills the templates of pages and charts. All that is put into one is escaped."""

import datetime
import time
from pathlib import Path
from typing import Any

import jinja2

from tdleaf.system.console import cpu_time
from tdleaf.system.files import write_whole
from tdleaf.version import __version__

REPORT_FILE = "report.html"

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("tdleaf.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)
_TEMPLATES.filters["clock"] = lambda seconds: (
    f"{datetime.datetime.fromtimestamp(seconds).astimezone():%Y-%m-%d %H:%M:%S %Z}"
)
_TEMPLATES.filters["number"] = "{:,.0f}".format
_TEMPLATES.filters["cpu_time"] = cpu_time


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(**values)


def write_page(template: str, path: Path, next_seconds: float | None = None, **values: Any) -> None:
    """A page of live work promises the next one within `next_seconds`. If none comes, it stops claiming to be live."""
    page = render(template, version=__version__, written=time.time(), next_seconds=next_seconds, **values)
    write_whole(path, page.encode(errors="replace"))
