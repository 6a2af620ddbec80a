"""A client sends the gate one line of JSON, and gets one back. All versions have `protocol` and `version` in both."""

from dataclasses import dataclass, field

from tdleaf.cluster.protocol import PROTOCOL_VERSION, RunInfo
from tdleaf.runs.status import Status
from tdleaf.version import __version__

VOLUNTEER_SERVER_NAME = "volunteer"  # a volunteer names this in its TLS handshake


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
