"""Metrics: JSON lines, each with a `kind` and a `time`, in numbered files. Only the newest file grows.

Old files are merged and thinned, so that a run of any age has a few megabytes of them.
"""

import collections
import logging
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tdleaf.ratings.snapshots import RatedSnapshot
from tdleaf.runs.folder import RunFolder
from tdleaf.runs.status import Status
from tdleaf.system.files import write_whole

_log = logging.getLogger(__name__)
Record = dict[str, Any]
_SEGMENT_BYTES = 1 << 20  # object storage uploads a changed file whole
_MAX_SEGMENTS = 8
_THINNED_BYTES = 1 << 20  # for each kind of record
_THINNED = "thinned"  # the first record of a file that stands for all before it


@dataclass(frozen=True, kw_only=True)
class StartRecord:
    updates: int
    core_seconds: float | None = None
    changes: dict[str, Any] = field(default_factory=dict)
    caller: str = ""  # set by a Python program that follows this launch


@dataclass(frozen=True, kw_only=True)
class WidenRecord:
    """Runs of release 1.0.0 have these."""

    updates: int
    core_seconds: float
    architecture: str
    hidden: int


@dataclass(frozen=True, kw_only=True)
class CopyRecord:
    network: str
    model: str
    update: int
    model_update: int
    settings: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class RollbackRecord:
    """Each network's update. Ratings past it were of updates that have been lost."""

    updates: dict[str, int]


@dataclass(frozen=True)
class WarningRecord:
    text: str


@dataclass(frozen=True)
class _Stamp:
    kind: str
    time: float


KINDS: dict[str, type] = {
    "start": StartRecord,
    "progress": Status,
    "rating": RatedSnapshot,
    "widen": WidenRecord,
    "copy": CopyRecord,
    "rollback": RollbackRecord,
    "warning": WarningRecord,
}


def segments(run: RunFolder) -> list[str]:
    return [name for name in run.children("") if re.fullmatch(r"metrics-\d+\.jsonl", name)]


def _parse(line: bytes) -> Record | None:
    try:
        record = msgspec.json.decode(line)
        kind = msgspec.convert(record, _Stamp).kind
        if kind in KINDS:
            msgspec.convert(record, KINDS[kind], str_keys=True)
    except (msgspec.MsgspecError, UnicodeError, RecursionError):
        return None
    return record


def _read_segment(run: RunFolder, name: str) -> list[Record]:
    """Warns of lines that are damaged, but not of a last one that is still being written."""
    try:
        lines = run.read(name).split(b"\n")
    except FileNotFoundError:  # just merged into another
        return []
    records = [_parse(line) for line in lines]
    if damaged := sum(record is None for line, record in zip(lines[:-1], records, strict=False) if line.strip()):
        _log.warning("Passing over damaged lines in %s/%s: %d.", run.place, name, damaged)
    return [record for record in records if record]


def read_metrics(run: RunFolder) -> list[Record]:
    records: list[Record] = []
    for name in reversed(segments(run)):
        records = _read_segment(run, name) + records
        if records and records[0]["kind"] == _THINNED:
            return records[1:]
    return records


def typed(record: Record) -> Any:
    """The dataclass of a record's kind."""
    return msgspec.convert(record, KINDS[record["kind"]], str_keys=True)


def last_progress(run: RunFolder) -> Status | None:
    for name in reversed(segments(run)):
        if found := [record for record in _read_segment(run, name) if record["kind"] == "progress"]:
            return typed(found[-1])
    return None


def _thinned(records: list[Record]) -> list[Record]:
    """Of each kind, as many as fit, evenly spread over the run's training time. Pauses and clocks have no say."""
    trained_seconds = np.maximum.accumulate([record.get("core_seconds") or 0 for record in records])
    places = collections.defaultdict(list)
    for place, record in enumerate(records):
        places[record["kind"]].append(place)
    kept: set[int] = set()
    for own in places.values():
        count = len(own) * _THINNED_BYTES // sum(len(msgspec.json.encode(records[place])) for place in own)
        times = trained_seconds[own] + np.arange(len(own)) / 1e3
        evenly = np.searchsorted(times, np.linspace(times[0], times[-1], max(min(count, len(own)), 2)))
        kept.update(own if count >= len(own) else (own[min(index, len(own) - 1)] for index in evenly))
    return [records[place] for place in sorted(kept)]


def _line(kind: str, fields: Any) -> bytes:
    return msgspec.json.encode({"kind": kind, "time": round(time.time(), 2), **msgspec.to_builtins(fields)}) + b"\n"


class MetricsWriter:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        earlier = segments(RunFolder(folder))
        self._number = int(re.sub(r"\D", "", earlier[-1])) + 1 if earlier else 1
        self._line_is_open = False

    def _merge_old_segments(self) -> None:
        """All but the last two, which a reader may be following."""
        run = RunFolder(self._folder)
        if len(names := segments(run)) <= _MAX_SEGMENTS:
            return
        records: list[Record] = []
        for name in names[:-2]:
            own = _read_segment(run, name)
            records = own[1:] if own and own[0]["kind"] == _THINNED else records + own
        lines = [msgspec.json.encode(record) + b"\n" for record in _thinned(records)]
        write_whole(self._folder / names[-3], _line(_THINNED, {}) + b"".join(lines))
        for name in names[:-3]:
            (self._folder / name).unlink()

    def write(self, kind: str, fields: Any) -> None:
        """`fields` is a dataclass or a dictionary."""
        with open(self._folder / f"metrics-{self._number:06}.jsonl", "ab", buffering=0) as file:
            is_new = file.tell() == 0
            data = (b"\n" if self._line_is_open else b"") + _line(kind, fields)
            self._line_is_open = True  # if the disk is full, it stays so
            self._line_is_open = file.write(data) < len(data)
            if file.tell() > _SEGMENT_BYTES:
                self._number += 1
        if is_new:
            self._merge_old_segments()


class MetricsTail:
    """Gives each record of one launch, once. The launch's first record names the `caller`, and begins a file."""

    def __init__(self, run: RunFolder, caller: str) -> None:
        self._run = run
        self._caller = caller.encode()
        self._current = ""
        self._offset = 0

    def _data(self, name: str) -> bytes:
        try:
            return self._run.read(name)
        except FileNotFoundError:
            return b""

    def read(self) -> Iterator[Record]:
        names = segments(self._run)
        firsts = (name for name in names[-3:] if self._caller in self._data(name))
        self._current = self._current or next(firsts, "")
        for name in [name for name in names if name >= self._current] if self._current else ():
            if name != self._current:
                self._current, self._offset = name, 0
            data = self._data(name)
            whole = data.rfind(b"\n") + 1
            fresh, self._offset = data[self._offset : whole], whole
            yield from filter(None, map(_parse, fresh.splitlines()))


def _flattened(fields: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested names are joined by _, and lists are left out."""
    flat: dict[str, Any] = {}
    for name, value in fields.items():
        if isinstance(value, Mapping):
            flat |= _flattened(value, f"{prefix}{name}_")
        elif not isinstance(value, list):
            flat[f"{prefix}{name}"] = value
    return flat


def _by_network(record: Record) -> list[Record]:
    """Progress has a row for each network, in which its own figures replace the run's."""
    if record["kind"] != "progress":
        return [record]
    return [
        record | {"network" if name == "name" else name: value for name, value in own.items()}
        for own in record["networks"]
    ]


def metric_rows(run: RunFolder, kind: str | None) -> list[dict[str, Any]]:
    records = [record for record in read_metrics(run) if kind in (None, record["kind"])]
    return [{"run": run.name} | _flattened(own) for record in records for own in _by_network(record)]
