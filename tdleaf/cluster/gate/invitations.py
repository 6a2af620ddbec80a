"""Invitations: tokens for volunteers, each of which can be withdrawn.

An invitation has two halves. The first is a hash of the certificate that the gate shows to volunteers, so a volunteer
can recognise the chief but cannot pose as it. The second is the volunteer's secret, of which the run keeps only a hash.
"""

import hashlib
import re
import secrets
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import filelock
import msgspec

from tdleaf.cluster.gate.tokens import INVITATION_PREFIX, certificate_of
from tdleaf.errors import InputError, suggest
from tdleaf.runs.folder import INVITATIONS_FILE
from tdleaf.system.files import json_bytes, write_whole
from tdleaf.system.processes import state_folder

MAX_NAME_CHARACTERS = 40


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def split_invitation(token: str) -> tuple[str, str]:
    """The hash of the chief's certificate, and the volunteer's secret."""
    if not (halves := re.fullmatch(INVITATION_PREFIX + "([0-9a-f]{32})([0-9a-f]{32})", token)):
        raise InputError("The invitation is cut short or mistyped. Copy all of it again.")
    return halves[1], halves[2]


@dataclass(frozen=True)
class Invitations:
    """The gate derives its certificate for volunteers from `key`. `names` is keyed by the hash of each secret."""

    key: str = field(default_factory=lambda: secrets.token_hex(16), repr=False)
    names: dict[str, str] = field(default_factory=dict)


def read_invitations(folder: Path) -> Invitations | None:
    try:
        return msgspec.json.decode((folder / INVITATIONS_FILE).read_bytes(), type=Invitations)
    except FileNotFoundError:
        return None
    except (msgspec.MsgspecError, ValueError) as error:
        raise InputError(f"{folder / INVITATIONS_FILE} is damaged. Delete it, and invite everyone again.") from error


@contextmanager
def _editing(folder: Path) -> Iterator[Invitations]:
    state_folder().mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(state_folder() / "invitations.lock"):
        invitations = read_invitations(folder) or Invitations()
        yield invitations
        _store(folder / INVITATIONS_FILE, json_bytes(invitations))


def _store(path: Path, data: bytes) -> None:
    """A list that has shrunk is written over the old one if the disk is full, so that revoking always works."""
    try:
        write_whole(path, data, mode=0o600)
    except OSError:
        if not path.exists() or len(data) > path.stat().st_size:
            raise
        with open(path, "r+b") as file:
            file.write(data.ljust(path.stat().st_size))


def checked_name(name: str) -> str:
    name = unicodedata.normalize("NFC", name.strip())
    if not (0 < len(name) <= MAX_NAME_CHARACTERS and name.isprintable()):
        raise InputError(
            f"A volunteer's name takes 1 to {MAX_NAME_CHARACTERS} printable characters, not {name[:80]!r}."
        )
    return name


def invite(folder: Path, name: str) -> str:
    """Returns the new token."""
    with _editing(folder) as invitations:
        if name in invitations.names.values():
            raise InputError(f"{name} is invited already. To make a new token, first --revoke the old one.")
        secret = secrets.token_hex(16)
        invitations.names[digest(secret.encode())] = name
        return INVITATION_PREFIX + digest(certificate_of(invitations.key)) + secret


def revoke(folder: Path, name: str) -> None:
    with _editing(folder) as invitations:
        hashes = {invited: secret_hash for secret_hash, invited in invitations.names.items()}
        if name not in hashes:
            raise InputError(f"{name} has no invitation. {suggest(name, hashes) if hashes else 'Nobody has one.'}")
        del invitations.names[hashes[name]]
