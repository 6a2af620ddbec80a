"""A rating in plain words: whether the run got better, and where it stands among known players."""

from tdleaf.agents.game_kinds import kind_of
from tdleaf.matches.elo import score_of
from tdleaf.ratings.ratings import landmarks
from tdleaf.ratings.snapshots import Rated

_CLEAR_MARGINS = 1.6
_NAMES = {"material": "material", "reference": "reference", "default": "default (the bundled network)"}


def _gain_line(rated: Rated, name: str, since: str) -> list[str]:
    if not (gain := rated.estimate(name)) or not gain.margin:  # without a margin, it compares a network with itself
        return []
    # A run is rated again and again, so now and then a few games leave out 0 by chance. They must do so clearly.
    if not gain.is_telling and abs(gain.elo) < _CLEAR_MARGINS * gain.margin:
        return [f"Since {since}: there are too few games to tell a change yet."]
    if gain.elo_low <= 0 <= gain.elo_high:
        return [f"Since {since}: {gain.text()}. The games do not show a change yet."]
    return [f"Since {since}: {gain.text_or_bound()}. It has become {'stronger' if gain.elo > 0 else 'weaker'}."]


def gain_lines(rated: Rated) -> list[str]:
    return _gain_line(rated, "gain", "the run began") + _gain_line(rated, "resumed_gain", "it was last resumed")


def standing_lines(rated: Rated, game: str) -> list[str]:
    rating, lead, kind = rated.estimate(), rated.estimate("elo"), kind_of(game)
    if not (rating and lead):
        return []
    share = score_of(lead.elo)
    points = "over 99%" if share > 0.99 else f"about {share:.0%}"
    lines = [f"It scores {points} against material, which is {kind.material_description}."]
    known = {name: elo for name, elo in landmarks(kind.anchor).items() if name in _NAMES}
    if len(known) > 1:
        below = [f"above {_NAMES[name]} at {elo:.0f}" for name, elo in known.items() if elo < rating.elo_low][-1:]
        above = [f"below {_NAMES[name]} at {elo:.0f}" for name, elo in known.items() if elo > rating.elo_high][:1]
        near = [
            f"{_NAMES[name]} at {elo:.0f}" for name, elo in known.items() if rating.elo_low <= elo <= rating.elo_high
        ]
        standing = [f"It lies {' and '.join(below + above)}."] if below or above else []
        standing += [f"The games do not tell it apart from {' or '.join(near)}."] if near else []
        lines.append(" ".join(standing))
        lines.append("Ratings count from reference, a frozen network that trained on 32 million positions.")
    return lines
