"""Copies a staging folder to the store, in an order that leaves a whole run there at every step."""

import contextlib
import hashlib
import logging
import os
import threading
import time
from pathlib import Path

from tdleaf.errors import Error
from tdleaf.runs.checkpoints import MANIFEST
from tdleaf.runs.folder import DESCRIPTION_FILE, RunFolder
from tdleaf.runs.lock import HeldFolder
from tdleaf.runs.s3.lease import Lease, LeaseLost
from tdleaf.runs.s3.staging import LOCAL_ONLY, UPLOADED_MARK
from tdleaf.system.files import PARTIAL
from tdleaf.system.waiting import Wait

_log = logging.getLogger(__name__)
_THINNED = ("checkpoints/", "snapshots/", "best/", "metrics-")
_PASS_SECONDS = 2
_WARN_SECONDS = 30
_SLOW_SECONDS = 8
_Stamp = tuple[int, int]  # a file's size and time


def _checkpoint_update(name: str) -> int | None:
    parts = name.split("/")
    return int(parts[1]) if len(parts) == 3 and parts[0] == "checkpoints" and parts[1].isdecimal() else None


def upload_order(names: list[str], store_has_run: bool) -> list[str]:
    """The newest checkpoint first, each with its manifest last, and weights before the ratings that name them.

    run.json tells who wrote last, and so leads; but a new run's waits for its first checkpoint.
    """
    newest = max((_checkpoint_update(name) or 0 for name in names), default=0)

    def rank(name: str) -> tuple[int, int, bool, str]:
        update = _checkpoint_update(name)
        if update is not None:
            return 1 if update == newest else 4, -update, name.endswith(MANIFEST), name
        if name == DESCRIPTION_FILE:
            return 0 if store_has_run else 2, 0, False, name
        return 3, 0, "/" not in name, name

    return sorted(names, key=rank)


class Mirror:
    def __init__(self, run: RunFolder, held: HeldFolder, owner: str) -> None:
        self._store = run.store
        self._held = held
        self._lease = Lease(self._store, owner)
        self._etags: dict[str, str] | None = None  # of what the store has; None after a failure, which may have landed
        self._sent: dict[str, _Stamp] = {}
        self._warned_at: float | None = None

    def _local_files(self) -> dict[str, _Stamp]:
        files = {}
        # Unlike rglob, os.walk passes over a folder that is thinned away under it.
        for path in (Path(folder, name) for folder, _, names in os.walk(self._held.path) for name in names):
            name = path.relative_to(self._held.path).as_posix()
            with contextlib.suppress(FileNotFoundError):
                if PARTIAL not in name and name not in LOCAL_ONLY:
                    files[name] = (path.stat().st_size, path.stat().st_mtime_ns)
        return files

    def _upload(self, names: list[str], stamps: dict[str, _Stamp], etags: dict[str, str]) -> bool:
        """Reads the files first, as a checkpoint may be thinned while it goes up. False if one has been already."""
        try:
            contents = {name: (self._held.path / name).read_bytes() for name in names}
        except FileNotFoundError:
            return False
        for name, data in contents.items():
            if etags.get(name) != hashlib.md5(data, usedforsecurity=False).hexdigest():
                self._lease.confirm()
                etags[name] = self._store.put(name, data, replaces=etags.get(name))
            self._sent[name] = stamps[name]
        return True

    def copy_changes(self) -> None:
        """Nothing is deleted before the newest checkpoint, and all else that replaces it, is there."""
        self._lease.confirm()
        etags, self._etags = self._etags or self._store.etags(), None
        local = self._local_files()
        changed = [name for name in local if self._sent.get(name) != local[name] or name not in etags]
        groups: dict[object, list[str]] = {}
        for name in upload_order(changed, DESCRIPTION_FILE in etags):
            update = _checkpoint_update(name)
            groups.setdefault(name if update is None else update, []).append(name)
        complete = all([self._upload(names, local, etags) for names in groups.values()])  # noqa: C419
        has_checkpoint = any(name.endswith(MANIFEST) and _checkpoint_update(name) is not None for name in local)
        if complete and has_checkpoint and DESCRIPTION_FILE in local and self._local_files().keys() == local.keys():
            gone = [name for name in etags if name not in local and name.startswith(_THINNED)]
            for name in sorted(gone, key=lambda name: not name.endswith(MANIFEST)):
                self._lease.confirm()
                self._store.delete(name)
                del etags[name]
                self._sent.pop(name, None)
        self._etags = etags

    def _warn(self, reason: object) -> None:
        if self._warned_at is None or time.monotonic() - self._warned_at > _WARN_SECONDS:
            self._warned_at = time.monotonic()
            _log.warning("Cannot write to %s: %s. Keeping the run here, and retrying.", self._store.place, reason)

    def _try_to_copy(self) -> bool:
        started, slow = time.monotonic(), threading.Timer(_SLOW_SECONDS, self._warn, ["it is slow to answer"])
        try:
            slow.start()
            self.copy_changes()
        except LeaseLost as error:
            raise Error(f"{error} Stopping. What was trained here is kept in {self._held.place}.") from error
        except Exception as error:
            self._warn(str(error).rstrip(".").partition(". Check")[0] or "no answer")
            return False
        finally:
            slow.cancel()
        # A slow pass has sent only what there was when it began.
        if self._warned_at is not None and time.monotonic() - started < _SLOW_SECONDS:
            self._warned_at = None
            _log.info("%s answers again, and has caught up.", self._store.place)
        return True

    def follow(self, stop: threading.Event, wait_seconds: float) -> None:
        """Copies until `stop` is set, and once more after that."""
        with self._lease.kept_fresh():
            while not stop.is_set():
                self._try_to_copy()
                stop.wait(_PASS_SECONDS)
            wait = Wait(self._store.place, wait_seconds, speaks=False, step_seconds=60)
            while not self._try_to_copy():
                if wait.is_over():
                    raise Error(f"{self._store.place} is still out of reach. The run is whole in {self._held.place}.")
                time.sleep(1)
        with contextlib.suppress(OSError):
            (self._held.path / UPLOADED_MARK).touch()
        with contextlib.suppress(Exception):  # a lease that stays behind only costs the next start some seconds
            self._lease.release()
