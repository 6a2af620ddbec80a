"""A run has one writer, who notices when it no longer is. Others can tell whether the run is being trained."""

import contextlib
import errno
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import filelock

from tdleaf.errors import InputError
from tdleaf.runs.folder import Damaged, RunFolder
from tdleaf.runs.s3.lease import has_fresh_lease

LOCK_FILE, LIVE_FILE = "lock", "live.json"
_LOCK_SECONDS = 3  # a trainer that was just killed takes a moment to let go
_LEASE_SECONDS = 30


@dataclass(frozen=True)
class HeldFolder:
    """A locked folder. `place` is where it was when it was locked.

    On Linux `path` leads through an open descriptor, which forked children inherit. Writes then follow a folder that
    is moved, fail in one that is deleted, and never land in a new folder of the same name.
    """

    place: Path
    path: Path
    identity: tuple[int, int]  # device and inode

    @property
    def run(self) -> RunFolder:
        return RunFolder(self.path, shown_as=str(self.place))

    def is_in_place(self) -> bool:
        try:
            found = self.place.stat()
        except OSError:
            return False
        return (found.st_dev, found.st_ino) == self.identity


def _locked(path: Path, seconds: float, waits_out_a_lease: bool = False) -> contextlib.AbstractContextManager[object]:
    """Without `flock`, the lock is a marker that its holder keeps renewing. It lapses if the holder dies."""
    try:
        return filelock.FileLock(path, fallback_to_soft=False).acquire(seconds)
    except (NotImplementedError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
    lease = filelock.SoftFileLease(path.with_suffix(".lease"), lease_duration=_LEASE_SECONDS)
    return lease.acquire(seconds + _LEASE_SECONDS * waits_out_a_lease)


@contextlib.contextmanager
def hold(folder: Path) -> Iterator[HeldFolder]:
    """Child processes inherit the lock, so it lasts until the last of them has gone."""
    with contextlib.ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            path = folder
            if os.path.isdir("/proc/self/fd"):
                descriptor = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                path = Path(f"/proc/self/fd/{descriptor}")
            stack.enter_context(_locked(path / LOCK_FILE, _LOCK_SECONDS, waits_out_a_lease=True))
        except filelock.Timeout as error:
            raise InputError(
                f"The run {folder.name} is already being trained: another command holds {folder / LOCK_FILE}. "
                "Stop that, or use another name."
            ) from error
        except OSError as error:
            raise InputError(f"Cannot write to {folder}: {error.strerror}. Give another --runs_dir.") from error
        yield HeldFolder(folder, path, (path.stat().st_dev, path.stat().st_ino))


def has_writer(folder: Path) -> bool:
    if not any(folder.glob(f"{LOCK_FILE}*")):
        return False
    try:
        with _locked(folder / LOCK_FILE, seconds=0):
            return False
    except filelock.Timeout:
        return True
    except OSError:
        return False


@dataclass(frozen=True, kw_only=True)
class LiveMark:
    """How a tester on the same host finds the ps. `namespaces` are paths by which its user can enter them."""

    ps: str
    host: str
    namespaces: tuple[str, ...] = ()


def is_live(run: RunFolder) -> bool:
    return has_fresh_lease(run) if run.is_remote else run.exists(LIVE_FILE) and has_writer(Path(run.root))


def live_mark(run: RunFolder) -> LiveMark | None:
    with contextlib.suppress(Damaged):
        return run.read_json(LIVE_FILE, LiveMark)
    return None
