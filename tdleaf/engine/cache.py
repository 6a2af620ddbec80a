"""Where compiled code is kept between processes."""

import functools
import getpass
import hashlib
import importlib.metadata
import os
import sys
import tempfile
from pathlib import Path


@functools.cache
def cache_folder() -> Path:
    """A writable folder outside the package, named for the source: Numba misses edits to a callee's file."""
    here = Path(__file__).parent
    digest = hashlib.sha256()
    for source in [*sorted(here.glob("*.py")), here.parent / "nn" / "weights.py"]:
        digest.update(source.read_bytes())
    settings = [os.environ.get(name) for name in ("NUMBA_BOUNDSCHECK", "NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES")]
    digest.update(repr((sys.version, importlib.metadata.version("numba"), settings)).encode())
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    user = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    for root in (os.environ.get("TDLEAF_CACHE"), user_cache / "tdleaf", Path(tempfile.gettempdir(), f"tdleaf-{user}")):
        if root and _is_ours(Path(root)):
            folder = Path(root, digest.hexdigest()[:16])
            folder.mkdir(mode=0o700, exist_ok=True)
            return folder
    return Path(tempfile.mkdtemp(prefix="tdleaf-"))


def _is_ours(root: Path) -> bool:
    """The cache holds code that will run, so a folder that another user owns is passed over."""
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        owned = not hasattr(os, "getuid") or root.stat().st_uid == os.getuid()
        with tempfile.TemporaryFile(dir=root):
            return owned
    except OSError:
        return False
