"""A learning rule from a user's file, and the checks on what it returns."""

import functools
import inspect
import traceback
from collections.abc import Callable

import numpy as np

from tdleaf.agents.experience import Episode, Episodes, Samples
from tdleaf.agents.rules import RULES, Rule
from tdleaf.config.settings import Config
from tdleaf.engine.constants import EXACT, LOWER, UPPER
from tdleaf.errors import InputError, suggest
from tdleaf.system import user_code

_ROUNDING = 1e-4


def _fault(samples: object, episode: Episode) -> str | None:
    if not isinstance(samples, Samples):
        return f"returned {type(samples).__name__}, not tdleaf.Samples"
    positions, targets, bounds = map(np.asarray, samples.columns())
    if positions.shape[1:] != episode.roots.shape[1:] or positions.dtype != episode.roots.dtype:
        return f"returned positions of the shape {positions.shape}, which are not rows of the episode's"
    if not targets.shape == bounds.shape == (len(positions),):
        return f"returned {len(positions)} positions, but targets and bounds shaped {targets.shape} and {bounds.shape}"
    if targets.dtype.kind not in "fiu" or not np.isfinite(targets).all():
        return "returned targets that are not finite numbers"
    if len(targets) and np.abs(targets).max() > 1 + _ROUNDING:
        return f"returned a target of {targets[np.abs(targets).argmax()]:.3g}, outside -1 to 1"
    if not np.isin(bounds, (EXACT, LOWER, UPPER)).all():
        return "returned unknown bounds; make samples with Samples.from_values"
    # The kernels check no bounds, so a position must be one that they have made.
    known = {row.tobytes() for rows in (episode.roots, episode.leaves) for row in rows}
    if not all(row.tobytes() in known for row in positions):
        return "returned a position that is not among the episode's roots and leaves"
    return None


def _run_checked(name: str, rule: Callable[..., Samples], episode: Episode, config: Config) -> Samples:
    try:
        samples = rule(episode, config, **config.rule_args)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        place = frames[min(1, len(frames) - 1)]
        raise InputError(
            f"The rule {name} raised {type(error).__name__} in line {place.lineno}: {error}. "
            "It is called as rule(episode, config, **rule_args)."
        ) from error
    if fault := _fault(samples, episode):
        raise InputError(f"The rule {name} {fault}. See examples/own_rule.py.")
    return Samples(np.asarray(samples.positions), np.float32(samples.targets), np.int8(samples.bounds))  # type: ignore[arg-type]


@functools.cache
def load_rule(name: str) -> Rule:
    """A built-in rule, or a user's `FILE.py:NAME` whose results are checked."""
    if name in RULES:
        return RULES[name]
    rule = user_code.load(name, "rule")

    def for_each_episode(episodes: Episodes, config: Config) -> Samples:
        return Samples.joined([_run_checked(name, rule, episode, config) for episode in episodes])

    return for_each_episode


def check_arguments(config: Config) -> None:
    """Raises InputError if `rule_args` names an argument that the user's rule does not take."""
    rule = user_code.load(config.rule, "rule")
    own = list(inspect.signature(rule).parameters.values())[2:] if callable(rule) else []
    names = [parameter.name for parameter in own]
    if not any(parameter.kind == parameter.VAR_KEYWORD for parameter in own):
        for name in config.rule_args.keys() - names:
            hint = suggest(name, names) if names else "It takes none."
            raise InputError(f"The rule {config.rule} has no argument {name!r}. {hint}")
