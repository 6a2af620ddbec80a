"""What a study has found, and its forms as words, JSON and CSV."""

import csv
import dataclasses
import io
import os
from dataclasses import dataclass
from typing import Any

from tdleaf.matches.elo import Elo
from tdleaf.runs.folder import RunFolder
from tdleaf.study.rating import can_be_told_apart

RESULTS_FILE = "results.json"


@dataclass(frozen=True, kw_only=True)
class Point:
    """An arm at one share of its budget: the means over its seeds, and each seed's Elo."""

    positions: int
    core_hours: float
    rating: Elo
    seed_elos: list[float]


@dataclass(frozen=True, kw_only=True)
class ArmResult:
    label: str
    settings: dict[str, Any]
    curve: list[Point]
    games: int = 0  # of its seeds' last networks

    @property
    def last(self) -> Point:
        return self.curve[-1]

    def figures(self) -> dict[str, Any]:
        last = self.last
        return dataclasses.asdict(last.rating) | {"positions": last.positions, "core_hours": round(last.core_hours, 4)}


def _csv_cell(value: Any) -> Any:
    """A spreadsheet would run text that begins like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value


@dataclass(frozen=True, kw_only=True)
class StudyResults:
    """`settings` are those of every run. The `landmark` is a known player, rated on the same scale."""

    name: str
    settings: dict[str, Any]
    arms: list[ArmResult]
    limit: str
    landmark: str
    landmark_rating: Elo

    @property
    def seeds(self) -> int:
        return len(self.arms[0].last.seed_elos)

    @property
    def ranked(self) -> list[ArmResult]:
        return sorted(self.arms, key=lambda arm: -arm.last.rating.elo)

    @property
    def leader(self) -> ArmResult:
        return self.ranked[0]

    def gap_to_leader(self, arm: ArmResult) -> Elo:
        """The margins add up, as in `can_be_told_apart`."""
        own, best = arm.last.rating, self.leader.last.rating
        return Elo(own.elo - best.elo, own.elo_low - best.elo_high, own.elo_high - best.elo_low)

    def is_clearly_behind(self, arm: ArmResult) -> bool:
        return self.seeds > 1 and can_be_told_apart(arm.last.rating, self.leader.last.rating)

    def _verdict(self) -> str:
        if self.seeds == 1:
            return (
                "The arms cannot be told apart on one seed: the intervals cover only the games. Give --seeds 3 or more."
            )
        close = [arm.label for arm in self.arms if arm is not self.leader and not self.is_clearly_behind(arm)]
        if not close:
            return f"{self.leader.label} is clearly the strongest."
        more = "More --seeds or --games would narrow the intervals."
        if len(close) == len(self.arms) - 1:
            return f"The arms cannot be told apart. {more}"
        return f"{self.leader.label} leads, but cannot be told apart from {'; '.join(close)}. {more}"

    def findings(self) -> list[str]:
        scale = f"0 is the mean of all the runs, at {self.limit}."
        if self.landmark_rating.is_telling:
            scale += f" On this scale, {self.landmark} has {self.landmark_rating.text()}."
        return [self._verdict(), scale]

    def as_json(self) -> dict[str, Any]:
        arms = [
            {"settings": arm.settings, **arm.figures(), "seed_elos": arm.last.seed_elos}
            | {"games": arm.games, "clearly_behind": self.is_clearly_behind(arm)}
            for arm in self.arms
        ]
        return {"study": self.name, "arms": arms}

    def as_csv(self) -> str:
        text = io.StringIO()
        rows = [arm.settings | arm.figures() | {"seeds": self.seeds} for arm in self.arms]
        csv.writer(text).writerows([list(rows[0]), *(map(_csv_cell, row.values()) for row in rows)])
        return text.getvalue()


def find_results(name: str, runs_dir: str) -> tuple[RunFolder, StudyResults] | None:
    """A finished study, by its name or its folder."""
    for place in (os.path.join(runs_dir, name), name):
        if os.path.isfile(os.path.join(place, RESULTS_FILE)):
            folder = RunFolder(place)
            if results := folder.read_json(RESULTS_FILE, StudyResults):
                return folder, results
    return None
