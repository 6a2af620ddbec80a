"""All that a rollout worker and the reception can say to each other. Each call has one reply.

While a reply takes long, the reception says `Busy` now and then. So silence means that the link is dead.

A message is its length in four bytes, and then MessagePack.
"""

import asyncio
from typing import Annotated, Any

import msgspec

from tdleaf.agents.experience import MOST_TRANSCRIPT_POSITIONS
from tdleaf.cluster.gate.sockets import BUFFER_BYTES, Stream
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


async def write(stream: Stream, message: _Message) -> int:
    """Returns the message's size in bytes."""
    data = encode(message)
    stream[1].write(len(data).to_bytes(4, "little") + data)
    await stream[1].drain()
    return len(data)


async def read(stream: Stream, kind: Any, most_bytes: int = 1 << 29, silence_seconds: float | None = None) -> Any:
    """Raises ValueError for anything but a message of this kind, and EOFError or OSError if the link breaks."""

    async def take(count: int) -> bytearray:
        data = bytearray()
        while len(data) < count:
            async with asyncio.timeout(silence_seconds):
                if not (part := await stream[0].read(min(count - len(data), BUFFER_BYTES))):
                    raise EOFError
            data += part
        return data

    size = int.from_bytes(await take(4), "little")
    if size > most_bytes:
        raise ValueError(f"a message of {size:,} bytes")
    try:
        return decode(bytes(await take(size)), kind)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise ValueError("a malformed message") from error
