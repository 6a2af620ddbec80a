"""What a run's strongest network has learned: a game of its own, and in chess its pieces, squares and patterns."""

import contextlib
from dataclasses import dataclass, field
from typing import Any

import chess
import numpy as np

from tdleaf.config.settings import DEFAULT_GAME
from tdleaf.envs.chess.game import Chess
from tdleaf.envs.chess.notation import move_text
from tdleaf.envs.game import load_game, sign
from tdleaf.errors import InputError
from tdleaf.matches.openings import generated_opening
from tdleaf.matches.players import PlayerSpec, checked_game
from tdleaf.ratings.snapshots import Snapshot
from tdleaf.report.anatomy import PIECES, Anatomy, pattern_worths, played_positions
from tdleaf.report.charts import Chart, Series
from tdleaf.report.reported_run import ReportedRun
from tdleaf.report.run_charts import RunCharts
from tdleaf.search.searcher import Limit
from tdleaf.system.user_code import is_user_code

_MAX_PLIES = 240


def sample_game(player: PlayerSpec) -> list[dict[str, Any]]:
    """A chess frame has the 64 `squares` from a8, and another game's has its state's `text`."""
    game = load_game(player.game)
    is_chess = isinstance(game, Chess)
    state = generated_opening(game, np.random.default_rng(1)) if is_chess else game.start()
    frames = []
    caption = "After a random opening" if is_chess else "The start"
    last: list[int] = []
    with contextlib.closing(player.searcher(1)) as searcher:
        while True:
            result = game.result(state)
            found = searcher.search(state, Limit(nodes=2000) if is_chess else Limit(depth=2))
            value = sign(game.player(state)) * found.value if result is None else result
            frame = {"caption": caption + ("" if result is None else " (game over)"), "value": round(value, 3)}
            picture = {"squares": "".join(str(state).split()), "last": last} if is_chess else {"text": str(state)}
            frames.append(frame | picture)
            if result is not None or len(frames) > _MAX_PLIES:
                return frames
            number = f"{state.fullmove_number}{'.' if state.turn else '...'}" if is_chess else f"{len(frames)}."
            caption = f"{number} {move_text(state, found.move)}"
            if is_chess:
                last = [chess.square_mirror(square) for square in (found.move.from_square, found.move.to_square)]
            state = game.play(state, found.move)


@dataclass
class Insides:
    """Looking inside a network is the slow part of a report, so a live report does it less often than the rest."""

    moment: Snapshot
    frames: list[dict[str, Any]] = field(default_factory=list)
    stages: list[tuple[Snapshot, list[float], list[list[int | None]]]] = field(default_factory=list)
    patterns: list[tuple[str, list[int]]] = field(default_factory=list)

    @classmethod
    def of(cls, run: ReportedRun, named_game: str | None) -> "Insides | None":
        if not (stages := run.stages()):
            return None
        moment, latest = stages[-1]
        try:
            game = checked_game(latest, named_game if is_user_code(latest.game) else None, run.name)
        except InputError:  # a custom game's code runs only if the user has named it
            return None
        insides = cls(moment, sample_game(PlayerSpec(run.name, game, latest)))
        if game == DEFAULT_GAME:
            anatomy = Anatomy(played_positions(latest))
            insides.stages = [(at, anatomy.piece_values(own), anatomy.square_maps(own)) for at, own in stages]
            insides.patterns = pattern_worths(latest)
        return insides

    def _when(self, run: ReportedRun, charts: RunCharts) -> str:
        now = next(own for own in run.status.networks if own.name == self.moment.network)
        when = (
            f"This is the network of update {self.moment.update:,}, after {charts.time_text(self.moment.core_seconds)}."
        )
        if now.updates > self.moment.update:
            when += f" The run has since trained for {charts.time_text(now.core_seconds - self.moment.core_seconds)}."
        return when

    def for_page(self, run: ReportedRun, charts: RunCharts) -> dict[str, Any]:
        times = [at.core_seconds / charts.time_unit for at, _, _ in self.stages]
        by_piece = dict(zip(PIECES, zip(*(values for _, values, _ in self.stages), strict=True), strict=False))
        series = [Series(piece, list(zip(times, values, strict=True))) for piece, values in by_piece.items()]
        return {
            "label": run.label(self.moment.network),
            "update": self.moment.update,
            "when": self._when(run, charts),
            "frames": self.frames,
            "chart": Chart("Piece values", charts.time_label, "centipawns", series),
            "piece_values": [(piece, values[0], values[-1]) for piece, values in by_piece.items()],
            "maps": [
                {"update": at.update, "when": f"after {charts.time_text(at.core_seconds)}", "maps": maps}
                for at, _, maps in self.stages
            ],
            "pieces": PIECES,
            "patterns": self.patterns,
        }
