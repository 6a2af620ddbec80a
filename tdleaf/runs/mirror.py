"""A run in object storage is trained in a local staging folder, which a mirror copies to the store.

So an outage of the store never holds up training, and the mirror catches up when it ends.
"""

import contextlib
import hashlib
import logging
import os
import secrets
import shutil
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from tdleaf.errors import Error, InputError
from tdleaf.runs.checkpoints import MANIFEST, stored_updates
from tdleaf.runs.files import PARTIAL, has_writer, json_bytes, sole_writer, write_whole
from tdleaf.runs.folder import RunFolder, is_remote
from tdleaf.system.processes import state_folder

_log = logging.getLogger(__name__)
_LEASE = "lease.json"
_LOCAL_ONLY = ("lock", "token", "live.json", _LEASE)
_THINNED = ("checkpoints/", "snapshots/", "best/")
_PASS_SECONDS = 2
_LEASE_SECONDS = 7  # a lease that stays the same for this long has lost its writer
_WARN_SECONDS = 30
_SLOW_SECONDS, _ANSWER_SECONDS, _SLOWEST_BYTES_PER_SECOND = 8, 60, 50_000


def working_folder(run: RunFolder) -> Path:
    if not is_remote(run.place):
        return Path(run.root)
    endpoint = run.files.s3.meta.endpoint_url if run.files._s3 else run.files.connect().meta.endpoint_url
    digest = hashlib.sha256(f"{endpoint} {run.place}".encode()).hexdigest()[:12]
    return state_folder() / digest / run.name


def has_fresh_lease(run: RunFolder) -> bool:
    return abs(time.time() - run.read_json(_LEASE, {"time": 0})["time"]) < 2 * _LEASE_SECONDS


def _upload(run: RunFolder, name: str, data: bytes) -> None:
    """The client's own timeouts do not cover a store that takes a request and never answers."""
    run.files.pipe_file(f"{run.root}/{name}", data, timeout=_ANSWER_SECONDS + len(data) / _SLOWEST_BYTES_PER_SECOND)


def _renew_lease(run: RunFolder) -> None:
    _upload(run, _LEASE, json_bytes({"time": time.time(), "nonce": secrets.token_hex(8)}))


def _stored_paths(run: RunFolder) -> set[str]:
    return {path.removeprefix(f"{run.root}/") for path in run.files.find(run.root)} - set(_LOCAL_ONLY)


def claim(run: RunFolder, folder: Path) -> None:
    """Checks that the store takes writes and that nobody else trains this run, then fills the staging folder."""
    with run.reaching():
        bucket = run.root.split("/")[0]
        try:
            run.files.call_s3("list_objects_v2", Bucket=bucket, Prefix=run.root.partition("/")[2], MaxKeys=1)
        except FileNotFoundError as error:
            raise InputError(f"There is no bucket {bucket!r}. Create it, or change --runs_dir.") from error
        if lease := run.read_json(_LEASE):
            _log.info("Waiting %d s to see whether another trainer still writes %s.", _LEASE_SECONDS, run.place)
            time.sleep(_LEASE_SECONDS)
            if run.read_json(_LEASE, lease) != lease:
                raise InputError(f"The run {run.place} is already being trained. Stop that, or use another name.")
        _renew_lease(run)
        staged = RunFolder(str(folder))
        same_run = staged.read_json("run.json", {}).get("id", 0) == run.read_json("run.json", {}).get("id", 1)
        if same_run and stored_updates(staged)[-1:] > stored_updates(run)[-1:]:
            _log.info("Going on from %s, which is ahead of the store.", folder)
            return
        for path in list(folder.iterdir()):
            if path.name not in _LOCAL_ONLY:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        for stored in _stored_paths(run):
            if ".." not in stored.split("/") and not stored.endswith("/"):
                write_whole(folder / stored.lstrip("/"), run.read(stored))


@contextlib.contextmanager
def held(run: RunFolder) -> Iterator[Path]:
    """The local folder in which this process alone may change the run. It goes again if nothing is put in it."""
    with run.reaching():
        folder = working_folder(run)
    try:
        with sole_writer(folder):
            if is_remote(run.place):
                claim(run, folder)
            try:
                yield folder
            finally:
                if is_remote(run.place) and not (folder / "run.json").exists():
                    with contextlib.suppress(Exception):
                        run.files.rm_file(f"{run.root}/{_LEASE}")
    finally:
        with contextlib.suppress(OSError):
            if {path.name for path in folder.iterdir()} <= {"lock"} and not has_writer(folder):
                shutil.rmtree(folder)


def is_live(run: RunFolder) -> bool:
    return has_fresh_lease(run) if is_remote(run.place) else run.exists("live.json") and has_writer(Path(run.root))


class Mirror:
    def __init__(self, run: RunFolder, folder: Path) -> None:
        self._run, self._folder = run, folder
        self._warned: float | None = None
        self._sent: dict[str, tuple[int, int] | None] | None = None  # path -> size and time of what the store has

    def _local_files(self) -> dict[str, tuple[int, int]]:
        files = {}
        # Unlike rglob, os.walk passes over a folder that is thinned away under it.
        for path in (Path(folder, name) for folder, _, names in os.walk(self._folder) for name in names):
            name = path.relative_to(self._folder).as_posix()
            with contextlib.suppress(FileNotFoundError):
                if PARTIAL not in name and name not in _LOCAL_ONLY:
                    files[name] = (path.stat().st_size, path.stat().st_mtime_ns)
        return files

    def copy_changes(self) -> None:
        """Manifests go up after what they list, and nothing is deleted until all that is new is there."""
        run, local = self._run, self._local_files()
        _renew_lease(run)
        renewed, complete = time.monotonic(), True
        if self._sent is None:
            self._sent = dict.fromkeys(_stored_paths(run))
        for name in sorted(local, key=lambda name: name.endswith(MANIFEST)):
            if self._sent.get(name) != local[name]:
                try:
                    data = (self._folder / name).read_bytes()
                except FileNotFoundError:  # thinned meanwhile, and its manifest with it
                    complete = False
                    continue
                _upload(run, name, data)
                self._sent[name] = local[name]
            if time.monotonic() - renewed > _PASS_SECONDS:
                _renew_lease(run)
                renewed = time.monotonic()
        gone = [name for name in self._sent if name not in local and name.startswith(_THINNED)]
        for name in gone if complete else ():
            run.files.rm_file(f"{run.root}/{name}")
            del self._sent[name]

    def _warn(self, reason: object) -> None:
        if self._warned is None or time.monotonic() - self._warned > _WARN_SECONDS:
            self._warned = time.monotonic()
            _log.warning("Cannot write to %s: %s. Keeping the run here, and retrying.", self._run.place, reason)

    def follow(self, stop: threading.Event, wait_seconds: float) -> None:
        """Copies until `stop` is set, and once more after that."""
        deadline = None
        while True:
            last, slow = stop.is_set(), threading.Timer(_SLOW_SECONDS, self._warn, ["it is slow to answer"])
            deadline = deadline or (time.monotonic() + wait_seconds if last else None)
            try:
                slow.start()
                started = time.monotonic()
                self.copy_changes()
                # A slow pass has sent only what there was when it began.
                if self._warned is not None and time.monotonic() - started < _SLOW_SECONDS:
                    self._warned = None
                    _log.info("%s answers again, and has caught up.", self._run.place)
                if last:
                    return self._run.files.rm_file(f"{self._run.root}/{_LEASE}")
            except Exception as error:  # botocore's, aiohttp's and the system's errors share no base
                if deadline and time.monotonic() > deadline:
                    raise Error(
                        f"{self._run.place} is still out of reach. The run is whole in {self._folder}."
                    ) from error
                self._warn(str(error) or "no answer")
            finally:
                slow.cancel()
            time.sleep(1) if last else stop.wait(_PASS_SECONDS)
