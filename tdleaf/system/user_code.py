"""Games and rules from a user's file. Loading one runs its code, so only the user may name it."""

import ast
import contextlib
import functools
import hashlib
import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Iterator
from pathlib import Path, PurePath
from types import ModuleType
from typing import Any

from tdleaf.errors import InputError
from tdleaf.system.processes import state_folder

OPENSPIEL = "openspiel:"  # before the name of one of OpenSpiel's games, which is no code of the user's


def is_user_code(name: str) -> bool:
    return ":" in name and not name.startswith(OPENSPIEL)


@functools.cache
def _import_file(path: str) -> ModuleType:
    """Under a name of its own, so that two files of one name are two modules."""
    name = f"_tdleaf_user_{hashlib.sha256(os.fsencode(path)).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _module(name: str) -> ModuleType:
    place = name.rpartition(":")[0]
    is_file = place.endswith(".py")
    path = os.path.abspath(os.path.expanduser(place))
    folder = os.path.dirname(path) if is_file else os.getcwd()
    if folder not in sys.path:  # for the modules beside it
        sys.path.append(folder)
    return _import_file(path) if is_file else importlib.import_module(place)


def load(name: str, kind: str) -> Any:
    """What `module:NAME` (also from the working folder) or `path/to/file.py:NAME` names. `kind` is for errors."""
    try:
        return getattr(_module(name), name.rpartition(":")[2])
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot load the {kind} {name!r}: {type(error).__name__}: {error}") from error


def _imported_files(tree: ast.AST, file: Path, root: Path) -> Iterator[Path]:
    """The files under `root` that a module's import statements name, wherever in the module those stand."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, package = getattr(node, "level", 0), getattr(node, "module", None) or ""
            for alias in node.names:
                place = file.parents[min(level, len(file.parents)) - 1] if level else root
                parts = f"{package}.{alias.name}".strip(".*").split(".")
                for part in parts if level or parts[0] != "tdleaf" else ():
                    place /= part
                    yield from filter(Path.is_file, (place / "__init__.py", Path(f"{place}.py")))


def source_files(name: str) -> dict[str, str]:
    """The text of a game's or rule's module, and then of all that it imports from its own folder, by their paths."""
    module = _module(name)
    first = Path(inspect.getsourcefile(module) or "")
    root = first.parents[module.__name__.count(".") + (first.name == "__init__.py")]
    is_installed = root.name in ("site-packages", "dist-packages")
    own_folder = root / module.__name__.partition(".")[0] if is_installed else root
    texts, files = {}, [first]
    for file in files:
        texts[os.path.relpath(file, root)] = text = importlib.util.decode_source(file.read_bytes())
        found = {each for each in _imported_files(ast.parse(text), file, root) if each.is_relative_to(own_folder)}
        files += sorted(found - set(files))
    return texts


def source_digest(name: str, kind: str) -> str:
    """Tells versions of the code apart, whatever their comments, layout and line endings. Empty for a built-in.

    The digest of the named module comes first. If that module imports others, a digest of those follows.
    """
    if not is_user_code(name):
        return ""
    load(name, kind)
    try:
        first, *others = (ast.unparse(ast.parse(text)) for text in source_files(name).values())
    except (OSError, TypeError, IndexError):  # a compiled module
        return ""
    except (SyntaxError, UnicodeError) as error:
        raise InputError(f"The {kind} {name} imports a module that cannot be read: {error}") from error
    return "-".join(hashlib.sha256(code.encode()).hexdigest()[:16] for code in (first, "\0".join(others)) if code)


def is_same_digest(stored: str, digest: str) -> bool:
    """Run formats up to 3 stored only the first part of a digest."""
    return stored in (digest, digest.partition("-")[0])


def name_of(value: Any, kind: str) -> str:
    """The `file.py:NAME` by which other processes can load a class or function."""
    module = sys.modules.get(getattr(value, "__module__", ""))
    path, name = getattr(module, "__file__", None), getattr(value, "__qualname__", type(value).__name__)
    if not path or getattr(module, "__name__", "") == "__main__" or getattr(module, name, None) is not value:
        raise InputError(
            f"The {kind} {name} is defined in a notebook cell, a function or the running script, where the training "
            f"processes cannot find it. Put it in a file of its own, and give {kind}='my_file.py:{name}'."
        )
    return f"{module.__name__}:{name}" if module and module.__package__ else f"{path}:{name}"


def same_name(first: str, second: str) -> bool:
    """Hosts may keep a file in different folders. Whether it is the same code is checked apart."""

    if not (is_user_code(first) and is_user_code(second)):
        return first == second

    def identity(name: str) -> tuple[str, str]:
        module, _, member = name.rpartition(":")
        return PurePath(module.removesuffix(".py")).name.rpartition(".")[2], member

    return identity(first) == identity(second)


def trusted(kind: str, wanted: str, named: str | None, source: str) -> str:
    """The name by which to load the game or rule that `source`, a chief or a stored file, asks for."""
    verb = "plays" if kind == "game" else "learns by"
    if named is not None and not same_name(wanted, named):
        raise InputError(f"{source} {verb} {wanted}, not {named}. Change --{kind}, or leave it out.")
    if named is None and is_user_code(wanted):
        raise InputError(
            f"{source} {verb} the custom {kind} {wanted!r}. Name its file with --{kind} to let it be imported."
        )
    return named or wanted


def _mark(name: str) -> Path:
    return state_folder() / "games" / hashlib.sha256(os.fsencode(f"{os.getcwd()}\0{name}")).hexdigest()


def remember(name: str) -> None:
    """Notes that this user has trained with a game or rule, by this name and from this folder."""
    with contextlib.suppress(OSError):
        _mark(name).parent.mkdir(parents=True, exist_ok=True)
        _mark(name).touch()


def remembered(name: str) -> str | None:
    """Stands in for --game or --rule with a stored run, but never with a chief."""
    return name if is_user_code(name) and os.path.exists(_mark(name)) else None
