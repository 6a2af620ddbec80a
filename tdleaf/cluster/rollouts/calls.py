"""All that a rollout worker and the reception can say to each other. Each call has one reply.

A message is its length in four bytes, and then MessagePack.
"""

from typing import Annotated, Any

import msgspec

from tdleaf.cluster.gate.sockets import Stream
from tdleaf.cluster.protocol import RunInfo, decode, encode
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


class SendEpisodes(_Message, frozen=True):
    network: _NetworkIndex
    edition: int  # that played them
    transcript: bytes
    cpu_us: Annotated[int, msgspec.Meta(ge=0)]


class Receipt(_Message, frozen=True):
    has_new_weights: bool


class Refusal(_Message, frozen=True):
    reason: str


Call = AskSettings | AskWeights | SendEpisodes


async def write(stream: Stream, message: _Message) -> int:
    """Returns the message's size in bytes."""
    data = encode(message)
    stream[1].write(len(data).to_bytes(4, "little") + data)
    await stream[1].drain()
    return len(data)


async def read(stream: Stream, kind: Any, most_bytes: int = 1 << 29) -> Any:
    """Raises ValueError for anything but a message of this kind, and EOFError or OSError if the link breaks."""
    size = int.from_bytes(await stream[0].readexactly(4), "little")
    if size > most_bytes:
        raise ValueError(f"a message of {size:,} bytes")
    try:
        return decode(await stream[0].readexactly(size), kind)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise ValueError("a malformed message") from error
