"""A command's arguments and flags, parsed by absl."""

import dataclasses
import math
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from absl import flags as absl_flags

from tdleaf.errors import InputError, suggest

_METAVARS = {int: "N", float: "X", str: "TEXT", tuple: "TEXT"}


@dataclass(frozen=True)
class Flag:
    """A flag of kind `tuple` may be repeated."""

    name: str
    kind: type
    help: str
    default: Any = None
    low: float = -math.inf
    high: float = math.inf

    @classmethod
    def of_setting(cls, field: dataclasses.Field[Any]) -> "Flag":
        choices = " One of: " + ", ".join(field.metadata["choices"]) + "." if field.metadata["choices"] else ""
        return cls(field.name, field.metadata["kind"], field.metadata["help"] + choices, field.default)

    @property
    def spelling(self) -> str:
        if self.kind is bool:
            return f"--{'no' * bool(self.default)}{self.name}"
        return f"--{self.name} {_METAVARS[self.kind]}"

    @property
    def explanation(self) -> str:
        if self.kind is bool and self.default:
            return f"Turns off: {self.help[0].lower()}{self.help[1:]}"
        return self.help + (
            f" Default: {self.default}." if self.default not in (None, "", ()) and self.kind is not bool else ""
        )

    def define(self, values: absl_flags.FlagValues) -> None:
        definers: dict[type, Any] = {bool: absl_flags.DEFINE_boolean, tuple: absl_flags.DEFINE_multi_string}
        definers.get(self.kind, absl_flags.DEFINE_string)(self.name, None, self.help, flag_values=values)

    def value_of(self, given: Any) -> Any:
        if self.kind not in (int, float):
            return self.kind(given)
        try:
            number = int(given) if re.fullmatch(r"[\d_]{1,30}", given) else float(given)
        except ValueError:
            number = math.nan
        if not math.isfinite(number) or (self.kind is int and number % 1):
            raise InputError(f"--{self.name} takes a {'whole ' * (self.kind is int)}number, not {given!r}.")
        if not self.low <= number <= self.high:
            raise InputError(f"--{self.name} must be from {self.low:,} to {self.high:,}, not {given}.")
        return self.kind(number)


@dataclass(frozen=True)
class Call:
    """`given` has only the flags that the user wrote. Indexing falls back on defaults."""

    arguments: list[str]
    given: dict[str, Any]
    defaults: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        return self.given.get(name, self.defaults[name])


@dataclass(frozen=True)
class Command:
    """In `arguments`, [THIS] is optional and THIS... may be repeated."""

    program: str
    arguments: str
    summary: str
    handler: str
    flags: Sequence[Flag] = ()

    @property
    def usage(self) -> str:
        return f"{self.program} {self.arguments}".strip()

    def help(self) -> str:
        lines = [f"Usage: {self.usage} [flags]", "", self.summary, ""]
        for flag in self.flags:
            lines += textwrap.wrap(
                flag.explanation, 110, initial_indent=f"  {flag.spelling:<26}", subsequent_indent=" " * 28
            )
        return "\n".join(lines)

    def parse(self, words: Sequence[str]) -> Call:
        values, by_name = absl_flags.FlagValues(), {flag.name: flag for flag in self.flags}
        for flag in self.flags:
            flag.define(values)
        # --runs-dir and --no-tuning are how other programs would spell them.
        words = [
            re.sub(r"^--(no-)?([\w-]+)", lambda at: "--" + "no" * bool(at[1]) + at[2].replace("-", "_"), word)
            for word in words
        ]
        try:
            arguments = values([self.program, *words])[1:]
        except absl_flags.UnrecognizedFlagError as error:
            hint = suggest(error.flagname, by_name) if by_name else "It takes none."
            raise InputError(f"{self.program} has no flag --{error.flagname}. {hint}") from error
        except absl_flags.Error as error:
            raise InputError(f"{error}. See `{self.program} --help`.") from error
        names = self.arguments.split()
        least, most = (
            sum(not name.startswith("[") for name in names),
            math.inf if "..." in self.arguments else len(names),
        )
        if not least <= len(arguments) <= most:
            problem = (
                f"{names[len(arguments)]} is missing"
                if len(arguments) < least
                else f"{arguments[-1]!r} is one argument too many"
            )
            raise InputError(f"{problem}. Usage: {self.usage} [flags]")
        given = {name: flag.value_of(values[name].value) for name, flag in by_name.items() if values[name].present}
        return Call(arguments, given, {name: flag.default for name, flag in by_name.items()})
