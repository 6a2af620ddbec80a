"""Logs and the live status line share stderr; results go to stdout."""

import logging
import os
import sys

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


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(max(seconds, 0)), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"
