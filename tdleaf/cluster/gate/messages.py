"""How messages travel to the gate and to the reception, and the greeting that opens each connection.

A message is one line of JSON. The line gives only the `sizes` of fields that are bytes, and those bytes follow it.
The greetings of all versions are such lines with `protocol` and `version`, so any two versions can name their mismatch.
"""

import asyncio
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec

from tdleaf.cluster.gate.sockets import BUFFER_BYTES, Stream
from tdleaf.cluster.protocol import PROTOCOL_VERSION, RunInfo
from tdleaf.runs.status import Status
from tdleaf.version import __version__

VOLUNTEER_SERVER_NAME = "volunteer"  # a volunteer names this in its TLS handshake
_Sizes = dict[str, Annotated[int, msgspec.Meta(ge=0)]]


@dataclass(frozen=True, kw_only=True)
class Hello:
    """`wants` is one of these:

    - "status": the answer is all.
    - "ps": the connection then carries TensorFlow's traffic to the ps's `task`. No invitation allows this.
    - "reception": the connection then carries the calls of a rollout worker.
    - "end": further lines tell of the run's progress, until the run is over.
    - "nothing": the host cannot take part, `because` of this, which the chief logs.
    """

    protocol: int = PROTOCOL_VERSION
    version: str = __version__
    wants: str = "status"
    task: int = 0
    because: str = ""
    invitation: str = field(default="", repr=False)  # its secret half
    host: str = ""
    launch_id: str = ""


@dataclass(frozen=True, kw_only=True)
class Welcome:
    """`refused` is "version", "invitation", "unchecked" or "address", with the client's. Others are told the rest."""

    protocol: int = PROTOCOL_VERSION
    version: str = __version__
    refused: str | None = None
    address: str | None = None
    info: RunInfo | None = None
    progress: Status | None = None
    own_positions: int = 0  # that the volunteer, or the launch, has played for the run
    has_volunteers: bool = False
    finished: bool = False

    @property
    def run(self) -> RunInfo:
        assert self.info is not None
        return self.info


def is_same_version(message: Hello | Welcome) -> bool:
    return (message.protocol, message.version) == (PROTOCOL_VERSION, __version__)


def framed(message: Any) -> bytes:
    fields = msgspec.to_builtins(message, builtin_types=[bytes])
    binary = {name: fields.pop(name) for name in list(fields) if isinstance(fields[name], bytes)}
    line = msgspec.json.encode(fields | {"sizes": {name: len(data) for name, data in binary.items()}})
    return b"".join([line, b"\n", *binary.values()])


async def send(stream: Stream, message: Any) -> int:
    """Returns the message's size in bytes."""
    stream[1].write(data := framed(message))
    await stream[1].drain()
    return len(data)


async def _read_bytes(reader: asyncio.StreamReader, size: int, silence_seconds: float | None) -> bytes:
    """A slow link may take any time, as long as it does not fall silent."""
    data = bytearray()
    while len(data) < size:
        async with asyncio.timeout(silence_seconds):
            if not (part := await reader.read(min(size - len(data), BUFFER_BYTES))):
                raise ConnectionResetError
        data += part
    return bytes(data)


async def receive(stream: Stream, kind: Any, most_bytes: int = 1 << 29, silence_seconds: float | None = None) -> Any:
    """Raises ValueError for anything but a message of this kind, and OSError if the link ends or falls silent."""
    try:
        async with asyncio.timeout(silence_seconds):
            line = await stream[0].readuntil(b"\n")
        fields = msgspec.json.decode(line, type=dict[str, Any])
        sizes = msgspec.convert(fields.pop("sizes", {}), _Sizes)
        if (size := len(line) + sum(sizes.values())) <= most_bytes:
            binary = {name: await _read_bytes(stream[0], own, silence_seconds) for name, own in sizes.items()}
            return msgspec.convert(fields | binary, kind, builtin_types=[bytes])
    except asyncio.IncompleteReadError as error:
        raise ConnectionResetError from error
    except (msgspec.MsgspecError, asyncio.LimitOverrunError, ValueError, RecursionError) as error:
        raise ValueError("a malformed message") from error
    raise ValueError(f"a message of {size:,} bytes")
