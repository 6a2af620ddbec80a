"""What a study has found, and its forms as words, JSON and CSV."""

import csv
import dataclasses
import io
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tdleaf.matches.elo import Z_95, Elo
from tdleaf.runs.folder import RunFolder

_T_95 = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)
RESULTS_FILE = "results.json"


def t_95(degrees_of_freedom: int) -> float:
    """Student's t for a two-sided 95% interval."""
    if degrees_of_freedom <= len(_T_95):
        return _T_95[degrees_of_freedom - 1]
    return Z_95 + 2.37 / degrees_of_freedom + 3 / degrees_of_freedom**2


def arm_ratings(seed_elos: Sequence[Sequence[float]], game_margins: Sequence[float]) -> list[Elo]:
    """`seed_elos` has a row for each arm. `game_margins` are what the games alone leave open of each arm's mean.

    A few seeds tell little of an arm's spread, so it is taken to be at least that of all the arms together. That
    spread holds the games' luck too; where it comes out smaller than that luck, the games' margin stands.
    """
    table = np.array(seed_elos, float)
    arms, seeds = table.shape
    margins = np.array(game_margins, float)
    if seeds > 1:
        variances = table.var(axis=1, ddof=1)
        spreads = np.sqrt(np.maximum(variances, variances.mean()))
        margins = np.maximum(margins, t_95(arms * (seeds - 1)) * spreads / math.sqrt(seeds))
    return [
        Elo(*(round(value, 1) + 0.0 for value in (mean, mean - margin, mean + margin)))  # + 0.0: no -0.0
        for mean, margin in zip(table.mean(axis=1).tolist(), margins.tolist(), strict=True)
    ]


def can_be_told_apart(one: Elo, other: Elo) -> bool:
    """Ratings are counted from their mean, which ties their errors together: so the intervals must not overlap."""
    return one.elo_low > other.elo_high or other.elo_low > one.elo_high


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
