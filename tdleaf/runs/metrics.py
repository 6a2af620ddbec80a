"""Metrics: JSON lines, each with a `kind`, in numbered files. Only the newest file ever changes."""

import contextlib
import json
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tdleaf.runs.folder import RunFolder

Record = dict[str, Any]
_SEGMENT_BYTES = 1 << 20  # object storage uploads a changed file whole


def segments(run: RunFolder) -> list[str]:
    return [name for name in run.children("") if re.fullmatch(r"metrics-\d+\.jsonl", name)]


def parse_lines(data: bytes) -> Iterator[Record]:
    """Leaves out a line that a crash or a full disk cut short."""
    for line in data.splitlines():
        with contextlib.suppress(ValueError):
            if isinstance(record := json.loads(line), dict) and "kind" in record:
                yield record


def read_metrics(run: RunFolder) -> list[Record]:
    return [record for name in segments(run) for record in parse_lines(run.read(name))]


def last_record(run: RunFolder, kind: str) -> Record | None:
    for name in reversed(segments(run)):
        if found := [record for record in parse_lines(run.read(name)) if record["kind"] == kind]:
            return found[-1]
    return None


class MetricsWriter:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        earlier = segments(RunFolder(str(folder)))
        self._number = int(re.sub(r"\D", "", earlier[-1])) + 1 if earlier else 1
        self._line_is_open = False

    def write(self, kind: str, **fields: Any) -> None:
        line = json.dumps({"kind": kind, "time": round(time.time(), 2), **fields}, allow_nan=False)
        with open(self._folder / f"metrics-{self._number:06}.jsonl", "ab", buffering=0) as file:
            data = b"\n" * self._line_is_open + line.encode() + b"\n"
            self._line_is_open = True
            self._line_is_open = file.write(data) < len(data)
            self._number += file.tell() > _SEGMENT_BYTES


class MetricsTail:
    """Gives each record that is written from now on, once."""

    def __init__(self, run: RunFolder) -> None:
        self._run = run
        self._done, self._offset = max(segments(run), default=""), 0

    def read(self) -> Iterator[Record]:
        names = [name for name in segments(self._run) if name > self._done]
        for name in names:
            data = self._run.read(name)
            whole = data.rfind(b"\n") + 1
            fresh, self._offset = data[self._offset : whole], whole
            if name != names[-1]:
                self._done, self._offset = name, 0
            yield from parse_lines(fresh)
