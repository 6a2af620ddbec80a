"""What differs between chess, which the compiled engine plays, and the games that are searched in plain Python.

Callers take the part that they need from `kind_of(game)`. Importing this module does not load Numba.
"""

from typing import TYPE_CHECKING

import numpy as np

from tdleaf.config.settings import DEFAULT_GAME, Config
from tdleaf.engine.memory import Array, new_table
from tdleaf.envs.chess.game import material_logits
from tdleaf.envs.game import load_game
from tdleaf.errors import InputError
from tdleaf.nn.weights import Weights
from tdleaf.search.plain_search import Evaluator, PlainSearcher
from tdleaf.search.searcher import Limit, Searcher

if TYPE_CHECKING:
    from tdleaf.agents.self_play import SelfPlay
    from tdleaf.agents.transcripts import Transcripts


class GameKind:
    """Any game of the `Game` protocol."""

    side_names = ("the first player", "the second player")
    anchor = "material"  # the player whose rating is 0
    material_description = "a search that sees only wins and losses"
    rating_limit = Limit(depth=1)  # ratings of different launches share a scale, so this is part of the run format
    match_limit = Limit(depth=2)
    adviser = "material"  # gives the hints in `tdleaf play`

    def __init__(self, game: str) -> None:
        self.game = game

    @property
    def landmark_meanings(self) -> dict[str, str]:
        zero = " In this game, its rating is the zero of the scale." if self.anchor == "material" else ""
        return {"material": f"A player that has learned nothing: {self.material_description}.{zero}"}

    def prepare(self) -> None:
        """Loads what processes that are forked later should share."""
        from tdleaf.engine import embedding

        embedding.prepare()

    def prior_logits(self) -> Array:
        """The linear weights that are known without learning."""
        return np.zeros(load_game(self.game).feature_count)

    def searcher(self, weights: Weights, table_megabytes: float) -> Searcher:
        game = load_game(self.game)
        return PlainSearcher(game, Evaluator(game, weights))

    def self_play(self, seed: int, start_positions: Array | None = None) -> "SelfPlay":
        from tdleaf.agents.self_play import PlainSelfPlay

        return PlainSelfPlay(load_game(self.game), seed)

    def transcripts(self, config: Config) -> "Transcripts":
        from tdleaf.agents.transcripts import Transcripts

        return Transcripts(config)

    def require_chess(self, feature: str) -> None:
        raise InputError(f"{feature} is for chess, not {self.game}.")


class ChessKind(GameKind):
    side_names = ("White", "Black")
    anchor = "reference"
    material_description = "the same search counting only material"
    rating_limit = Limit(nodes=1000)
    match_limit = Limit(nodes=10_000)
    adviser = "default"

    @property
    def landmark_meanings(self) -> dict[str, str]:
        return super().landmark_meanings | {
            "reference": "A frozen network that trained on 32 million positions. Its rating is the zero of the scale.",
            "default": "The network that comes with tdleaf.",
        }

    def prepare(self) -> None:
        from tdleaf.engine import facade

        facade.prepare()

    def prior_logits(self) -> Array:
        return material_logits()

    def searcher(self, weights: Weights, table_megabytes: float) -> Searcher:
        from tdleaf.search.chess_search import ChessSearcher

        return ChessSearcher(weights, new_table(table_megabytes))

    def self_play(self, seed: int, start_positions: Array | None = None) -> "SelfPlay":
        from tdleaf.agents.self_play import ChessSelfPlay

        return ChessSelfPlay(seed, start_positions)

    def transcripts(self, config: Config) -> "Transcripts":
        from tdleaf.agents.transcripts import ChessTranscripts

        return ChessTranscripts(config)

    def require_chess(self, feature: str) -> None:
        """Chess has every feature."""


def kind_of(game: str) -> GameKind:
    """Goes by the name alone, so that no user's game is imported."""
    return ChessKind(game) if game == DEFAULT_GAME else GameKind(game)
