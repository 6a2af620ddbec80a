"""Logs and the live status line share stderr; results go to stdout."""

import logging
import os
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

_CLEAR_LINE = "\r\x1b[K"


def is_terminal() -> bool:
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def printable(text: str) -> str:
    """Text from files and other hosts cannot move the cursor or change the terminal."""
    return "".join(letter if letter.isprintable() or letter in "\n\t" else ascii(letter)[1:-1] for letter in text)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        label = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        return _CLEAR_LINE * is_terminal() + label + printable(super().format(record))


def start_logging() -> None:
    log = logging.getLogger("tdleaf")
    if not log.handlers:
        handler = logging.StreamHandler()
        handler.setFormatter(_Formatter())
        log.addHandler(handler)
        log.setLevel(logging.DEBUG if os.environ.get("TDLEAF_DEBUG") else logging.INFO)
        log.propagate = False


def show_status(line: str) -> None:
    """Redraws a terminal's last line, which any log line replaces."""
    width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
    sys.stderr.write(_CLEAR_LINE + line[: width - 1])
    sys.stderr.flush()


def print_lines(lines: list[str]) -> None:
    """In one write, so that lines from several processes do not mix."""
    sys.stdout.write(_CLEAR_LINE * sys.stdout.isatty() + "".join(f"{printable(line)}\n" for line in lines))
    sys.stdout.flush()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def elo_text(rated: Mapping[str, Any], unit: str = " Elo") -> str:
    return f"{rated['elo']:+.0f}{unit} [{rated['elo_low']:+.0f}, {rated['elo_high']:+.0f}]"


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(max(seconds, 0)), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


def table(columns: list[str], rows: list[list[Any]]) -> list[str]:
    """Lines of aligned cells: the first column to the left, the others to the right."""

    def cell(value: Any) -> str:
        return "" if value is None else f"{value:,}" if isinstance(value, int | float) else str(value)

    cells = [columns, *([cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in cells]


class ProgressLine:
    """Progress: redrawn on a terminal, and a plain line now and then on a pipe."""

    def __init__(self) -> None:
        self._seconds = 0.2 if is_terminal() else 10
        self._last = time.monotonic() - 0.7 * self._seconds  # the first line comes early

    def show(self, line: Callable[[], str]) -> None:
        if time.monotonic() - self._last >= self._seconds:
            self._last = time.monotonic()
            show_status(line()) if is_terminal() else logging.getLogger(__name__).info("%s", line())

    def clear(self) -> None:
        if is_terminal():
            show_status("")
