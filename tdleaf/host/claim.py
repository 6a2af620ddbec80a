"""Makes this host a run's only writer, and keeps the run's copy in object storage current."""

import contextlib
import dataclasses
import secrets
import signal
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tdleaf.errors import Error
from tdleaf.host.supervisor import Child, Supervisor
from tdleaf.runs.description import read_description, write_description
from tdleaf.runs.folder import RunFolder
from tdleaf.runs.lock import LOCK_FILE, HeldFolder, hold
from tdleaf.runs.s3 import staging
from tdleaf.runs.s3.lease import Lease
from tdleaf.runs.s3.mirror import Mirror
from tdleaf.system.processes import stop_on_signals

_LAST_UPLOAD_SECONDS = 20
_WRITERS_KEPT = 100
# Schedulers send SIGTERM to every process, and the mirror must outlast the chief. Windows, which cannot train, has no
# other signal.
_MIRROR_STOP = getattr(signal, "SIGUSR1", signal.SIGTERM)


def _follow_store(place: str, held: HeldFolder, owner: str, wait_seconds: float) -> None:
    stop = stop_on_signals(_MIRROR_STOP)
    Mirror(RunFolder(place), held, owner).follow(stop, wait_seconds)


def _ignore_early_stop() -> None:
    signal.signal(_MIRROR_STOP, signal.SIG_IGN)


class Claim:
    """`run` is the run as the user knows it. `held` is the local folder that is written: its own, or a staging one."""

    def __init__(self, run: RunFolder, held: HeldFolder) -> None:
        self.run = run
        self.held = held
        self._owner = secrets.token_hex(8)
        self._renewals = contextlib.ExitStack()
        self._lease: Lease | None = None  # until the mirror takes it over

    def stage(self) -> None:
        store = self.run.store
        store.children("")  # which fails if the bucket or the keys are wrong
        staging.check_right_to_delete(store)
        lease = Lease(store, self._owner)
        lease.acquire()
        self._lease = lease
        self._renewals.enter_context(lease.kept_fresh())
        staging.stage(store, self.held)

    def let_go(self) -> None:
        self._renewals.close()
        if self._lease:
            with contextlib.suppress(Exception):  # a lease that stays behind only costs the next start some seconds
                self._lease.release()

    def _start_mirror(self, supervisor: Supervisor, wait_seconds: float) -> None:
        description = read_description(self.held.run)
        writers = [*description.writers, self._owner][-_WRITERS_KEPT:]
        write_description(self.held.path, dataclasses.replace(description, writers=writers))
        self._renewals.close()
        self._lease = None
        body = partial(_follow_store, self.run.place, self.held, self._owner, wait_seconds)
        supervisor.start(Child("mirror", body, prepare=_ignore_early_stop, stop_signal=_MIRROR_STOP))

    @contextlib.contextmanager
    def supervised(self, wait_seconds: float) -> Iterator[Supervisor]:
        """A supervisor that, for a run in object storage, keeps the store up to date until the very end."""
        with Supervisor() as supervisor:
            if self.run.is_remote:
                self._start_mirror(supervisor, wait_seconds)
            try:
                yield supervisor
            finally:
                supervisor.kill_all_but("mirror")
                if supervisor.has("mirror") and supervisor.stop("mirror", wait_seconds + _LAST_UPLOAD_SECONDS) != 0:
                    raise Error(f"{self.run.place} is not up to date. Resume it on this machine to upload the rest.")


def _remove_if_unused(held: HeldFolder, made: list[Path]) -> None:
    """A wrong call leaves nothing behind. `made` are the folders that the claim has made, the innermost first."""
    with contextlib.suppress(OSError):
        if made and [path.name for path in held.path.iterdir()] == [LOCK_FILE]:
            (held.path / LOCK_FILE).unlink()
            for folder in made:
                folder.rmdir()


@contextlib.contextmanager
def claim(run: RunFolder) -> Iterator[Claim]:
    folder = staging.working_folder(run)
    made = [each for each in (folder, *folder.parents) if not each.exists()]
    with hold(folder) as held:
        claimed = Claim(run, held)
        try:
            if run.is_remote:
                claimed.stage()
            yield claimed
        finally:
            claimed.let_go()
            _remove_if_unused(held, made)
