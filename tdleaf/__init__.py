"""tdleaf learns chess by TD-Leaf(λ) self-play. The names below are its Python interface; all else is internal."""

import importlib
from typing import TYPE_CHECKING, Any

from tdleaf.errors import Error
from tdleaf.version import __version__

if TYPE_CHECKING:
    from tdleaf.agents.experience import Episode, Samples
    from tdleaf.api import Player, compare, load, match, read_metrics, train
    from tdleaf.config.settings import Config
    from tdleaf.envs.checks import check_game
    from tdleaf.envs.game import Game
    from tdleaf.search.searcher import SearchResult

__all__ = [
    "Config",
    "Episode",
    "Error",
    "Game",
    "Player",
    "Samples",
    "SearchResult",
    "__version__",
    "check_game",
    "compare",
    "load",
    "match",
    "read_metrics",
    "train",
]

# Imported on first use, so that the command line starts quickly.
_HOMES = {
    "Config": "config.settings",
    "Episode": "agents.experience",
    "Samples": "agents.experience",
    "Game": "envs.game",
    "SearchResult": "search.searcher",
    "check_game": "envs.checks",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'tdleaf' has no attribute {name!r}")
        return getattr(importlib.import_module(f"tdleaf.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
