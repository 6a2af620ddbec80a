"""What differs between chess, which the compiled engine plays, and the games that are searched in plain Python.

Callers take the part that they need from `kind_of(game)`. Importing this module does not load Numba.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from tdleaf.config.settings import DEFAULT_GAME, Config
from tdleaf.engine.memory import Array, new_table
from tdleaf.envs.chess.game import material_logits
from tdleaf.envs.game import load_game
from tdleaf.errors import InputError
from tdleaf.nn.weights import Weights
from tdleaf.search.plain_search import PlainSearcher, network_evaluator
from tdleaf.search.searcher import Limit, Searcher

if TYPE_CHECKING:
    from tdleaf.agents.self_play import SelfPlay
    from tdleaf.agents.transcripts import Transcripts

Rivals = Callable[[], Sequence[Weights]]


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

    def prepare(self) -> None:
        """Loads what processes that are forked later should share."""

    def prior_logits(self) -> Array:
        """The linear weights that are known without learning."""
        return np.zeros(load_game(self.game).feature_count)

    def searcher(self, weights: Weights, table_megabytes: float) -> Searcher:
        game = load_game(self.game)
        return PlainSearcher(game, network_evaluator(game, weights))

    def self_play(
        self, generator: np.random.Generator, rivals: Rivals = tuple, start_positions: Array | None = None
    ) -> "SelfPlay":
        from tdleaf.agents.self_play import PlainSelfPlay

        return PlainSelfPlay(load_game(self.game), generator, rivals)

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

    def prepare(self) -> None:
        from tdleaf.engine import facade

        facade.prepare()

    def prior_logits(self) -> Array:
        return material_logits()

    def searcher(self, weights: Weights, table_megabytes: float) -> Searcher:
        from tdleaf.search.chess_search import ChessSearcher

        return ChessSearcher(weights, new_table(table_megabytes))

    def self_play(
        self, generator: np.random.Generator, rivals: Rivals = tuple, start_positions: Array | None = None
    ) -> "SelfPlay":
        from tdleaf.agents.self_play import ChessSelfPlay

        return ChessSelfPlay(generator, rivals, start_positions)

    def transcripts(self, config: Config) -> "Transcripts":
        from tdleaf.agents.transcripts import ChessTranscripts

        return ChessTranscripts(config)

    def require_chess(self, feature: str) -> None:
        """Chess has every feature."""


def kind_of(game: str) -> GameKind:
    """Goes by the name alone, so that no user's game is imported."""
    return ChessKind(game) if game == DEFAULT_GAME else GameKind(game)
