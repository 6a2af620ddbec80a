"""The options that the engine offers."""

from dataclasses import dataclass

from tdleaf.errors import InputError, suggest
from tdleaf.search.clock import DEFAULT_OVERHEAD_MS

Value = int | bool | str


@dataclass(frozen=True)
class Option:
    name: str
    default: Value
    low: int = 0
    high: int = 0

    def declaration(self) -> str:
        if isinstance(self.default, bool):
            return f"option name {self.name} type check default {str(self.default).lower()}"
        if isinstance(self.default, int):
            return f"option name {self.name} type spin default {self.default} min {self.low} max {self.high}"
        return f"option name {self.name} type string default {self.default or '<empty>'}"

    def parse(self, text: str) -> Value:
        if isinstance(self.default, str):
            return "" if text == "<empty>" else text.strip('"')
        if isinstance(self.default, bool):
            if text.lower() not in ("true", "false", "1", "0"):
                raise InputError(f"{self.name} must be true or false, not {text!r}")
            return text.lower() in ("true", "1")
        if not (text.isdecimal() and len(text) < 10 and self.low <= int(text) <= self.high):
            raise InputError(f"{self.name} must be a whole number from {self.low} to {self.high}, not {text!r}")
        return int(text)


OPTIONS = (
    Option("Hash", 16, 1, 65536),
    Option("Threads", 1, 1, 256),
    Option("MultiPV", 1, 1, 218),
    Option("Ponder", False),
    Option("Move Overhead", DEFAULT_OVERHEAD_MS, 0, 5000),
    Option("EvalFile", ""),
    Option("Skill Level", 20, 0, 20),
    Option("SyzygyPath", ""),
    Option("UCI_Chess960", False),
    Option("UCI_ShowWDL", False),
)


def parse_setoption(text: str) -> tuple[str, Value]:
    """`text` is what follows `setoption`. A path keeps its own spaces."""
    named, _, value = f"{text.expandtabs(1)} ".partition(" value ")
    name = " ".join(named.split()[1:])
    for option in OPTIONS:
        if option.name.lower() == name.lower():
            return option.name, option.parse(value.strip())
    raise InputError(f"there is no option {name[:40]!r}. {suggest(name, (option.name for option in OPTIONS))}")
