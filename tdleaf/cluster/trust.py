"""What a host checks before it takes part in a run. A chief never chooses code for another host to import."""

from tdleaf.cluster.protocol import CodeVersions, RunInfo
from tdleaf.config.settings import Config
from tdleaf.errors import InputError
from tdleaf.system.user_code import is_user_code, trusted


def trusted_config(run: RunInfo, role: str, game: str | None, rule: str | None, source: str) -> Config:
    """The run's settings, with the `game` and `rule` that this host's user has named. `source` is for errors."""
    config = run.config
    if role == "trainer" and config.mode != "replay":
        raise InputError(f"{source} has no use for a trainer. Start its chief with --mode replay.")
    game = trusted("game", config.game, game, source)
    uses_rule = role == ("worker" if config.mode == "gradients" else "trainer")
    rule = trusted("rule", config.rule, rule, source) if uses_rule or rule else None
    own = CodeVersions.of(game, rule)
    if own.game != run.code.game:
        raise InputError(f"{source} has another version of the game {game}. Copy its file to this host.")
    if rule and is_user_code(rule) and own.rule != run.code.rule:
        raise InputError(f"{source} has another version of the rule {rule}. Copy its file to this host.")
    return config.changed({"game": game, "rule": rule or config.rule})
