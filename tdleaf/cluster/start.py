"""One launch of a run: from a `train` or `chief` command to its end."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tdleaf.cluster.protocol import CodeVersions, RunInfo
from tdleaf.config.settings import Launch
from tdleaf.ratings.jobs import RatingRunner
from tdleaf.runs.folder import RunFolder
from tdleaf.runs.lock import HeldFolder
from tdleaf.runs.opening import open_run, store_run
from tdleaf.runs.players import names_a_run
from tdleaf.system.processes import usable_cores
from tdleaf.system.user_code import is_user_code

_log = logging.getLogger(__name__)

_TESTER_SHARE = 0.05  # of the workers' cores; with its start and its last rating it stays under a tenth


@dataclass(frozen=True, kw_only=True)
class Start:
    """A run that this host holds, with all that the user gave checked and stored."""

    run: RunInfo
    player: str  # the run's name as a PLAYER
    held: HeldFolder
    launch: Launch
    changes: dict[str, Any]  # the settings that differ from the last launch's
    start_positions: bytes
    rating_runner: RatingRunner
    can_check_games: bool  # by playing them again

    @classmethod
    def of(
        cls, held: HeldFolder, folder: RunFolder, given: Mapping[str, Any], launch: Launch, listens: bool
    ) -> "Start":
        from tdleaf.cluster.rollouts.referee import can_be_played_again

        opened = open_run(held, folder, given, launch, listens)
        config = opened.description.config
        runner, versions = RatingRunner.for_launch(config.game, launch), CodeVersions.of(config.game, config.rule)
        can_check_games = not (listens and is_user_code(config.game)) or can_be_played_again(config)
        if not can_check_games:
            _log.warning(
                "%s gave other games from the same seed in a new process, so volunteers' games cannot be checked. %s "
                "To mend that, make the game's methods free of chance, and of the order of sets.",
                config.game,
                "They are taken on trust." if launch.allow_unchecked_volunteers else "Volunteers are refused.",
            )
        store_run(held.path, opened)
        has_plain_name = launch.runs_dir == Launch.runs_dir and names_a_run(folder.name, Launch.runs_dir)
        return cls(
            run=RunInfo(name=folder.name, id=opened.description.id, config=config, shards=launch.ps, code=versions),
            player=folder.name if has_plain_name else folder.place,
            held=held,
            launch=launch,
            changes=opened.changes,
            start_positions=opened.start_positions,
            rating_runner=runner,
            can_check_games=can_check_games,
        )

    @property
    def workers(self) -> int:
        return self.launch.worker_count()

    @property
    def tester_duty(self) -> float:
        """The share of a core that each of this host's testers may use."""
        cores = max(min(self.workers, usable_cores()), 1)
        return min(_TESTER_SHARE * cores / max(self.launch.testers, 1), 1)
