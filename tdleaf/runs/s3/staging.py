"""The local folder in which a stored run is trained: where it is, and which copy goes on when they differ."""

import hashlib
import logging
import secrets
import shutil
from pathlib import Path

from tdleaf.errors import InputError
from tdleaf.runs.checkpoints import MANIFEST, newest_checkpoint, stored_updates
from tdleaf.runs.description import Description, read_description
from tdleaf.runs.folder import DESCRIPTION_FILE, INVITATIONS_FILE, Damaged, RunFolder
from tdleaf.runs.lock import LIVE_FILE, LOCK_FILE, HeldFolder
from tdleaf.runs.s3.lease import LEASE_FILE
from tdleaf.runs.s3.store import Store
from tdleaf.system.files import PARTIAL, unused_path, write_whole
from tdleaf.system.processes import state_folder

_log = logging.getLogger(__name__)
UPLOADED_MARK = "uploaded"  # the store has all that this folder has
_STAYS = (LOCK_FILE, f"{LOCK_FILE}.lease", "token", INVITATIONS_FILE)
LOCAL_ONLY = (*_STAYS, LIVE_FILE, LEASE_FILE, UPLOADED_MARK)


def working_folder(run: RunFolder) -> Path:
    if not run.is_remote:
        return Path(run.root)
    digest = hashlib.sha256(f"{run.store.endpoint} {run.place}".encode()).hexdigest()[:12]
    return state_folder() / digest / run.name


def check_right_to_delete(store: Store) -> None:
    """Thinning needs it, and so does letting go of the lease."""
    try:
        store.delete(f"probe-{secrets.token_hex(8)}")
    except InputError as error:
        raise InputError(f"These keys may not delete in {store.place}. Give them s3:DeleteObject.") from error


def _newest_whole_update(run: RunFolder) -> int | None:
    try:
        checkpoint = newest_checkpoint(run) if run.exists(DESCRIPTION_FILE) and read_description(run) else None
    except Damaged:
        return None
    return checkpoint.state.total.updates if checkpoint else None


def _descends_from(own: Description, stored: Description) -> bool:
    """Whether nobody else has trained the stored run since this folder did."""
    return own.id == stored.id and (not stored.writers or stored.writers[-1] in own.writers)


def _download(store: Store, folder: Path) -> None:
    names = store.etags()
    for name in names:
        parts = name.split("/")
        is_half_uploaded = parts[0] == "checkpoints" and "/".join([*parts[:2], MANIFEST]) not in names
        if not is_half_uploaded and name not in LOCAL_ONLY and ".." not in parts and "" not in parts:
            write_whole(folder / name, RunFolder(store.place).read(name))


def _clear(held: HeldFolder, keep: bool) -> None:
    """Empties the staging folder. With `keep`, what it held goes to a folder beside it."""
    contents = [path for path in held.path.iterdir() if path.name not in _STAYS]
    if not contents:
        return
    aside = unused_path(held.place, ".kept")
    aside.mkdir()
    for path in contents:
        path.rename(aside / path.name)
    if keep:
        _log.warning("This machine had another state of the run than the store. It is kept in %s.", aside)
    else:
        shutil.rmtree(aside)


def stage(store: Store, held: HeldFolder) -> None:
    """Leaves in the folder the copy that training goes on from. A copy that the store lacks is never deleted."""
    run, local = RunFolder(store.place), held.run
    own_update, was_uploaded = _newest_whole_update(local), local.exists(UPLOADED_MARK)
    stored = read_description(run) if run.exists(DESCRIPTION_FILE) else None
    if own_update is not None and (_descends_from(read_description(local), stored) if stored else not was_uploaded):
        if own_update >= max(stored_updates(run), default=0):
            if not was_uploaded:
                _log.info("Going on from %s, which is ahead of the store.", held.place)
            return (held.path / UPLOADED_MARK).unlink(missing_ok=True)

    download = held.place.with_name(held.place.name + PARTIAL)
    shutil.rmtree(download, ignore_errors=True)
    try:
        download.mkdir()
        _download(store, download)
        update = _newest_whole_update(RunFolder(download, shown_as=run.place))
        if stored and update is None:
            raise InputError(
                f"{run.place} has no whole checkpoint. Resume it on the machine that trained it, or use another name."
            )
        is_superseded = (
            was_uploaded and stored and own_update is not None and update is not None and update >= own_update
        )
        _clear(held, keep=not (is_superseded and stored and read_description(local).id == stored.id))
        for path in sorted(download.iterdir(), key=lambda path: path.name == DESCRIPTION_FILE):
            path.rename(held.path / path.name)
    finally:
        shutil.rmtree(download, ignore_errors=True)
