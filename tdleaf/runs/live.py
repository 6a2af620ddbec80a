"""The mark of a run that is being trained."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from tdleaf.runs.folder import Damaged, RunFolder
from tdleaf.runs.lock import has_writer
from tdleaf.runs.s3.lease import has_fresh_lease

LIVE_FILE = "live.json"


@dataclass(frozen=True, kw_only=True)
class LiveMark:
    """How a tester on the same host finds the ps. `namespaces` are paths by which its user can enter them."""

    ps: str
    host: str
    namespaces: tuple[str, ...] = ()


def is_live(run: RunFolder) -> bool:
    return has_fresh_lease(run) if run.is_remote else run.exists(LIVE_FILE) and has_writer(Path(run.root))


def live_mark(run: RunFolder) -> LiveMark | None:
    with contextlib.suppress(Damaged):
        return run.read_json(LIVE_FILE, LiveMark)
    return None
