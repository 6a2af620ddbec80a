"""One start of a run: from a `train` or `chief` command to its end."""

from dataclasses import dataclass
from typing import Any

from tdleaf.cluster.protocol import RunInfo
from tdleaf.config.settings import Launch
from tdleaf.ratings.jobs import RatingRunner
from tdleaf.runs.lock import HeldFolder
from tdleaf.system.processes import usable_cores

_TESTER_SHARE = 0.05  # of the workers' cores; with its start and its last rating it stays under a tenth


@dataclass(frozen=True, kw_only=True)
class Start:
    """A run that this host holds, with all that the user gave checked and stored."""

    run: RunInfo
    held: HeldFolder
    launch: Launch
    changes: dict[str, Any]  # the settings that differ from the last start's
    start_positions: bytes
    rating_runner: RatingRunner

    @property
    def workers(self) -> int:
        return self.launch.worker_count()

    @property
    def tester_duty(self) -> float:
        """The share of a core that each of this host's testers may use."""
        cores = max(min(self.workers, usable_cores()), 1)
        return min(_TESTER_SHARE * cores / max(self.launch.testers, 1), 1)
