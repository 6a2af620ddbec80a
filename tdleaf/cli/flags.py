"""A command's arguments and flags, parsed by absl."""

import contextlib
import dataclasses
import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from absl import flags as absl_flags

from tdleaf.config.settings import NO_LIMIT, converted
from tdleaf.errors import InputError, suggest

_WIDTH, _INDENT = 100, 30
# What a flag's value is, by the end of the flag's name. The first that fits is shown.
_VALUE_NAMES = {
    "_ms": "MS",
    "seconds": "SECONDS",
    "minutes": "MINUTES",
    "plies": "PLIES",
    "depth": "PLIES",
    "_dir": "FOLDER",
    **dict.fromkeys(("config", "_file", "openings", "pgn", "suites", "output", "start_positions"), "FILE"),
    **{name: name.upper() for name in ("fen", "image", "seed", "level", "rule", "game", "positions")},
    **dict.fromkeys(("architecture", "optimizer", "loss", "mode", "opponents", "job"), "NAME"),
    **dict.fromkeys(("delay", "staleness", "_updates"), "UPDATES"),
    "adjudicate_at": "CENTIPAWNS",
    "init_from": "PLAYER",
    "engines": "COMMAND",
    "listen": "HOST:PORT",
    "tc": "CLOCK",
    "sprt": "ELO0,ELO1",
    "anchor": "PLAYER=ELO",
    "vary": "SETTING=A,B",
    "rule_args": "NAME=VALUE",
    "roll_back": "UPDATE",
    "epsilon": "CHANCE",
    "scales": "QA,QB",
    "output_order": "bucket|unit",
    "layout": "B,B,...",
    "hidden": "UNITS",
    "nodes": "NODES",
    "_size": "SAMPLES",
    "lambda": "LAMBDA",
    "_rate": "RATE",
    "varied_starts": "SHARE",
}


def plain_value(text: str) -> Any:
    """A number, true or false if the text reads as one, and otherwise the text."""
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def _named_values(flag: str, given: Sequence[str]) -> dict[str, Any]:
    pairs = [pair.partition("=") for text in given for pair in re.split(r",\s*(?=\w+=)", text)]
    if lacking := [name for name, equals, _ in pairs if not equals]:
        raise InputError(f"--{flag} takes NAME=VALUE, such as margin=0.2; not {lacking[0]!r}.")
    return {name.strip(): plain_value(value.strip()) for name, _, value in pairs}


@dataclass(frozen=True)
class Flag:
    """A `tuple` or a `dict` may be repeated. A flag that `takes_odds` has one value or two, and gives a pair."""

    name: str
    kind: type
    help: str
    default: Any = None
    low: float = 0
    high: float = NO_LIMIT
    takes_inf: bool = False
    takes_odds: bool = False

    @classmethod
    def of_setting(cls, field: dataclasses.Field[Any]) -> "Flag":
        about = field.metadata
        choices = f" One of: {', '.join(about['choices'])}." if about["choices"] else ""
        default = None if field.default is dataclasses.MISSING else field.default
        text, low, high = about["help"] + choices, about["low"], about["high"]
        return cls(field.name, about["kind"], text, default, low, high, takes_inf=about["endless"])

    @property
    def spelling(self) -> str:
        if self.kind is bool:
            return f"--[no]{self.name}" if self.default else f"--{self.name}"
        fitting = (value for end, value in _VALUE_NAMES.items() if self.name.endswith(end))
        value = next(fitting, "COUNT" if self.kind is int else "NUMBER")
        return f"--{self.name} {value}[,{value}]" if self.takes_odds else f"--{self.name} {value}"

    @property
    def explanation(self) -> str:
        if self.kind is bool and self.default:
            return f"{self.help} Default: on."
        if self.kind is bool or self.default in (None, "", ()):
            return self.help
        return f"{self.help} Default: {self.default}."

    def define(self, values: absl_flags.FlagValues) -> None:
        repeated = absl_flags.DEFINE_multi_string
        definers: dict[type, Any] = {tuple: repeated, dict: repeated, bool: absl_flags.DEFINE_boolean}
        definers.get(self.kind, absl_flags.DEFINE_string)(self.name, None, self.help, flag_values=values)

    def value_of(self, given: Any) -> Any:
        if self.kind is dict:
            return _named_values(self.name, given)
        if not self.takes_odds:
            return self._one_value(given)
        values = [self._one_value(part.strip()) for part in given.split(",")]
        if len(values) > 2:
            raise InputError(f"--{self.name} takes one value, or one for each of two players; not {given!r}.")
        return values[0], values[-1]

    def _one_value(self, given: Any) -> Any:
        if self.kind not in (int, float):
            return self.kind(given)
        number = plain_value(given)
        if number == math.inf and self.takes_inf:
            return number
        return converted(f"--{self.name}", number, self.kind, self.low, self.high)


@dataclass(frozen=True)
class Call:
    """`given` has only the flags that the user wrote. Indexing falls back on defaults."""

    arguments: list[str]
    given: dict[str, Any]
    defaults: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        return self.given.get(name, self.defaults[name])


def _respelled(word: str) -> str:
    """--runs-dir and --no-tuning are how other programs would spell them."""
    return re.sub(r"^--[\w-]+", lambda flag: "--" + flag[0][2:].replace("no-", "no").replace("-", "_"), word)


@dataclass(frozen=True)
class Command:
    """In `arguments`, [THIS] is optional and THIS... may be repeated. `handler` is MODULE:FUNCTION in this package."""

    program: str
    arguments: str
    summary: str
    handler: str
    groups: Mapping[str, Sequence[Flag]]  # by their titles, the common flags first
    example: str

    @property
    def flags(self) -> list[Flag]:
        return [flag for group in self.groups.values() for flag in group]

    @property
    def usage(self) -> str:
        return f"{self.program} {self.arguments}".strip()

    def help(self) -> str:
        lines = [
            f"Usage: {self.usage} [flags]",
            "",
            self.summary,
            "",
            f"Example: {self.program} {self.example}".strip(),
        ]
        for title, flags in self.groups.items():
            lines += ["", f"{title}:"]
            for flag in flags:
                first = f"  {flag.spelling}  ".ljust(_INDENT)
                lines += textwrap.wrap(flag.explanation, _WIDTH, initial_indent=first, subsequent_indent=" " * _INDENT)
        return "\n".join(lines)

    def _check_count(self, arguments: Sequence[str]) -> None:
        names = self.arguments.split()
        if len(arguments) < sum(not name.startswith("[") for name in names):
            raise InputError(f"{names[len(arguments)]} is missing. Usage: {self.usage} [flags]")
        if len(arguments) > len(names) and "..." not in self.arguments:
            raise InputError(f"{arguments[-1]!r} is one argument too many. Usage: {self.usage} [flags]")

    def parse(self, words: Sequence[str]) -> Call:
        values = absl_flags.FlagValues()
        by_name = {flag.name: flag for flag in self.flags}
        for flag in self.flags:
            flag.define(values)
        try:
            arguments = values([self.program, *map(_respelled, words)])[1:]
        except absl_flags.UnrecognizedFlagError as error:
            hint = suggest(error.flagname, by_name) if by_name else "It takes none."
            raise InputError(f"{self.program} has no flag --{error.flagname}. {hint}") from error
        except absl_flags.Error as error:
            raise InputError(f"{error}. See `{self.program} --help`.") from error
        self._check_count(arguments)
        given = {name: flag.value_of(values[name].value) for name, flag in by_name.items() if values[name].present}
        return Call(arguments, given, {name: flag.default for name, flag in by_name.items()})
