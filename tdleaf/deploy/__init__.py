"""What to submit to a scheduler, as text."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tdleaf.config.settings import free_cores


@dataclass(frozen=True, kw_only=True)
class Fleet:
    """`settings` are those that the user gave. Each of the `hosts` has `cores`."""

    run: str
    settings: Mapping[str, Any]
    hosts: int
    cores: int

    @property
    def gpus(self) -> int:
        """On each host."""
        return int(self.settings.get("gpus", 0))

    @property
    def workers(self) -> int:
        """On each host."""
        return free_cores(self.cores, self.gpus)

    def flags(self, *names: str) -> list[str]:
        """Those of these settings that are given, as another role's command line takes them."""
        return [f"--{name}={self.settings[name]}" for name in names if name in self.settings]


def memory_megabytes(cores: int) -> int:
    """TensorFlow and a host's share of the replay buffer, and then each worker's own."""
    return 3072 + 128 * cores
