"""A client sends the gate one line of JSON, and gets one back. All versions have `protocol` and `version` in both."""

from dataclasses import dataclass

from tdleaf.cluster.protocol import PROTOCOL_VERSION, RunInfo
from tdleaf.runs.status import Status
from tdleaf.version import __version__


@dataclass(frozen=True, kw_only=True)
class Hello:
    """`wants` is one of these:

    - "status": the answer is all.
    - "ps": the connection then carries TensorFlow's traffic.
    - "end": a second line comes when the run is over.
    - "nothing": the host cannot take part, `because` of this, which the chief logs.
    """

    protocol: int = PROTOCOL_VERSION
    version: str = __version__
    wants: str = "status"
    because: str = ""


@dataclass(frozen=True, kw_only=True)
class Welcome:
    """`refused` is "version", or "address" with the client's `address`. Those who get in are told the rest."""

    protocol: int = PROTOCOL_VERSION
    version: str = __version__
    refused: str | None = None
    address: str | None = None
    info: RunInfo | None = None
    progress: Status | None = None
    finished: bool = False

    @property
    def run(self) -> RunInfo:
        assert self.info is not None
        return self.info


def is_same_version(message: Hello | Welcome) -> bool:
    return (message.protocol, message.version) == (PROTOCOL_VERSION, __version__)
