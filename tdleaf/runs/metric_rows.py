"""A run's metrics as flat rows, such as a data frame takes."""

from collections.abc import Mapping
from typing import Any

from tdleaf.runs.folder import RunFolder
from tdleaf.runs.metrics import Record, read_metrics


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
