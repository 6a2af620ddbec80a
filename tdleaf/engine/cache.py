"""Where compiled code is kept between processes."""

import contextlib
import functools
import hashlib
import importlib.metadata
import os
import re
import shutil
import sys
import time
from pathlib import Path

import platformdirs

from tdleaf.errors import Error

_UNUSED_SECONDS = 30 * 24 * 3600
_MAX_FOLDERS = 40


def _version() -> str:
    """A hash of all the kernels' source, as Numba misses edits to a callee's file."""
    digest = hashlib.sha256()
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    settings = [os.environ.get(name) for name in ("NUMBA_BOUNDSCHECK", "NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES")]
    digest.update(repr((sys.version, importlib.metadata.version("numba"), settings)).encode())
    return digest.hexdigest()[:16]


@functools.cache
def cache_folder() -> Path:
    """A folder outside the package, named for this version of the kernels."""
    root = Path(os.environ.get("TDLEAF_CACHE") or platformdirs.user_cache_path("tdleaf"))
    folder = root / _version()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.utime(folder)
    except OSError as error:
        raise Error(f"Cannot keep compiled code in {root}: {error.strerror}. Set TDLEAF_CACHE to a folder.") from error
    if hasattr(os, "getuid") and folder.stat().st_uid != os.getuid():
        raise Error(f"{folder} belongs to another user, and its code would run. Set TDLEAF_CACHE to your own folder.")
    _remove_unused(root)
    return folder


def _remove_unused(root: Path) -> None:
    """Other versions' folders go after a month without use, or when there are many."""
    with contextlib.suppress(OSError):  # another process is at it too
        used = {path: path.stat().st_mtime for path in root.iterdir() if re.fullmatch("[0-9a-f]{16}", path.name)}
        for place, folder in enumerate(sorted(used, key=used.__getitem__, reverse=True)):
            if place >= _MAX_FOLDERS or time.time() - used[folder] > _UNUSED_SECONDS:
                shutil.rmtree(folder)
