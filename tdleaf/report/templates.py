"""Fills the HTML templates. All that is put into one is escaped."""

import datetime
from pathlib import Path
from typing import Any

import jinja2

from tdleaf.system.console import cpu_time
from tdleaf.system.files import write_whole
from tdleaf.version import __version__


def write_page(template: str, path: Path, **values: Any) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("tdleaf.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.filters["clock"] = lambda seconds: f"{datetime.datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M:%S}"
    templates.filters["number"] = "{:,.0f}".format
    templates.filters["cpu_time"] = cpu_time
    page = templates.get_template(template).render(version=__version__, **values)
    write_whole(path, page.encode(errors="replace"))
