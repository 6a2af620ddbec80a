"""All that a rollout worker and the reception can say to each other. Each call has one reply.

While a reply takes long, the reception says `Busy` now and then. So silence means that the link is dead.
"""

from typing import Annotated

import msgspec

from tdleaf.agents.experience import MOST_TRANSCRIPT_POSITIONS
from tdleaf.cluster.protocol import RunInfo
from tdleaf.config.settings import MAX_POPULATION, Config

_NetworkIndex = Annotated[int, msgspec.Meta(ge=0, lt=MAX_POPULATION)]


class _Message(msgspec.Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    pass


class Guest(_Message, frozen=True):
    """Who is calling. The gate sends this before any of the caller's bytes. A volunteer's `host` is its name."""

    id: str  # of the invitation, or of the launch
    host: str
    is_volunteer: bool = False
    is_local: bool = False


class AskSettings(_Message, frozen=True):
    pass


class Settings(_Message, frozen=True):
    """The connection's games follow from the `seed`, and are numbered from 0."""

    run: RunInfo
    start_positions: bytes
    seed: int


class AskWeights(_Message, frozen=True):
    network: _NetworkIndex


class Edition(_Message, frozen=True):
    """A network as a compressed weights file, and the settings to play it with."""

    number: int
    weights: bytes
    config: Config


class SendGames(_Message, frozen=True):
    """`players` has the network and its edition, and then those of a rival, if there was one."""

    players: Annotated[list[tuple[_NetworkIndex, int]], msgspec.Meta(min_length=1, max_length=2)]
    first_game: int
    transcript: bytes
    cpu_us: Annotated[int, msgspec.Meta(ge=0)]


class Receipt(_Message, frozen=True):
    """`positions` is the wanted size of the next transcripts."""

    has_new_weights: bool
    positions: Annotated[int, msgspec.Meta(ge=1, le=MOST_TRANSCRIPT_POSITIONS)]


class Busy(_Message, frozen=True):
    pass


class Refusal(_Message, frozen=True):
    reason: str


Call = AskSettings | AskWeights | SendGames
