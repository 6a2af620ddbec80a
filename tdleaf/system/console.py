"""The terminal. Logs and the live progress line share stderr; results go to stdout."""

import contextlib
import functools
import io
import logging
import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import rich.console
import rich.control
import rich.segment
import rich.table

_log = logging.getLogger(__name__)
_CLEAR_LINE = str(
    rich.control.Control(rich.segment.ControlType.CARRIAGE_RETURN, (rich.segment.ControlType.ERASE_IN_LINE, 0))
)
_REDRAW_SECONDS, _PIPE_SECONDS, _FIRST_PIPE_SECONDS = 0.2, 10, 3
_UNLIMITED_WIDTH = 100_000

plain_console = functools.partial(rich.console.Console, markup=False, highlight=False, emoji=False)


def is_terminal() -> bool:
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def printable(text: str) -> str:
    """Escapes what could move the cursor or change the terminal, in text from files and other hosts."""
    return "".join(letter if letter.isprintable() or letter in "\n\t" else ascii(letter)[1:-1] for letter in text)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        label = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        line = label + printable(super().format(record))
        return _CLEAR_LINE + line if is_terminal() else line


def start_logging() -> None:
    log = logging.getLogger("tdleaf")
    if not log.handlers:
        handler = logging.StreamHandler()
        handler.setFormatter(_Formatter())
        log.addHandler(handler)
        log.setLevel(logging.DEBUG if os.environ.get("TDLEAF_DEBUG") else logging.INFO)
        log.propagate = False


def print_lines(lines: Sequence[str]) -> None:
    """Prints in one write, so that lines from several processes do not mix."""
    text = "".join(f"{printable(line)}\n" for line in lines)
    sys.stdout.write(_CLEAR_LINE + text if sys.stdout.isatty() else text)
    sys.stdout.flush()


def print_if_heard(lines: Sequence[str]) -> None:
    """Prints what is no reason to stop work. Once the pipe or terminal has closed, stdout goes nowhere."""
    try:
        print_lines(lines)
    except OSError:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def cpu_time(seconds: float) -> str:
    """In the unit that suits the amount."""
    if seconds < 100:
        return counted(round(seconds), "core-second")
    return f"{seconds / 60:.1f} core-minutes" if seconds < 6000 else f"{seconds / 3600:,.1f} core-hours"


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(max(seconds, 0)), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


def _cell(value: Any) -> str:
    if value is None:
        return ""
    return f"{value:,}" if isinstance(value, int | float) else printable(str(value))


def table(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[str]:
    """Lines of aligned cells: the first column to the left, the others to the right."""
    grid = rich.table.Table(box=None, pad_edge=False)
    for index, column in enumerate(columns):
        grid.add_column(column, justify="right" if index else "left")
    for row in rows:
        grid.add_row(*map(_cell, row))
    text = io.StringIO()
    plain_console(file=text, width=_UNLIMITED_WIDTH, color_system=None).print(grid)
    return [line.rstrip() for line in text.getvalue().splitlines()]


class ProgressLine:
    """Redrawn on a terminal, where any process's log line replaces it. A pipe gets a plain line now and then."""

    def __init__(self) -> None:
        self._terminal = plain_console(stderr=True) if is_terminal() else None
        self._due = time.monotonic() + (0 if self._terminal else _FIRST_PIPE_SECONDS)

    def show(self, line: Callable[[], str]) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + (_REDRAW_SECONDS if self._terminal else _PIPE_SECONDS)
        if self._terminal:
            self._draw(line())
        else:
            _log.info("%s", line())

    def clear(self) -> None:
        self._draw("")

    def _draw(self, line: str) -> None:
        if self._terminal:
            with contextlib.suppress(OSError):  # the terminal has hung up
                sys.stderr.write(_CLEAR_LINE)
                self._terminal.print(printable(line), end="", no_wrap=True, width=self._terminal.width - 1)
                sys.stderr.flush()
