"""What a host checks before it takes part in a run. A chief never chooses code for another host to import."""

import numpy as np

from tdleaf.cluster.protocol import LEARNING_ROLES, CodeVersions, RunInfo
from tdleaf.config.settings import Config
from tdleaf.engine.constants import PACKED_WORDS
from tdleaf.engine.memory import Array
from tdleaf.envs.game import load_game, max_active
from tdleaf.errors import InputError
from tdleaf.nn.weights import Weights
from tdleaf.nn.weights_file import decode_weights
from tdleaf.runs.start_positions import decode_start_positions
from tdleaf.system.user_code import is_user_code, trusted


def trusted_config(run: RunInfo, role: str, game: str | None, rule: str | None, source: str) -> Config:
    """The run's settings, with the `game` and `rule` that this host's user has named. `source` is for errors."""
    config = run.config
    game = trusted("game", config.game, game, source)
    uses_rule = role in LEARNING_ROLES
    rule = trusted("rule", config.rule, rule, source) if uses_rule or rule else None
    own = CodeVersions.of(game, rule)
    if own.game != run.code.game:
        raise InputError(f"{source} has another version of the game {game}. Copy its file to this host.")
    if rule and is_user_code(rule) and own.rule != run.code.rule:
        raise InputError(f"{source} has another version of the rule {rule}. Copy its file to this host.")
    return config.changed({"game": game, "rule": rule or config.rule})


def trusted_weights(data: bytes, game: str, source: str) -> Weights:
    weights, rules = decode_weights(data, source), load_game(game)
    if (weights.shape.features, weights.shape.max_active) != (rules.feature_count, max_active(rules)):
        raise InputError(f"{source} has sent a network for another game. Join another chief.")
    return weights


def trusted_start_positions(data: bytes, source: str) -> Array | None:
    from tdleaf.engine.facade import are_legal_positions

    if (positions := decode_start_positions(data)) is None:
        return None
    is_packed = positions.dtype == np.int64 and positions.shape[1:] == (PACKED_WORDS,)
    if not (is_packed and len(positions) and are_legal_positions(positions)):
        raise InputError(f"{source} has sent start positions that are not legal. Join another chief.")
    return positions
