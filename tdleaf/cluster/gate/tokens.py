"""The join token, and the TLS that it keys.

Both ends derive the same Ed25519 key and self-signed certificate from the token, and trust only that certificate.
So each proves to the other that it has the token, which itself never crosses the network.
"""

import datetime
import functools
import secrets
import ssl
import tempfile
from pathlib import Path

import filelock
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from tdleaf.errors import InputError
from tdleaf.system.files import write_whole
from tdleaf.system.processes import state_folder
from tdleaf.system.text_files import decoded

TOKEN_FILE = "token"
INVITATION_PREFIX = "invitation-"
MIN_TOKEN_CHARACTERS = 16  # anyone may fetch the certificate, and then test guesses at leisure


def checked_token(token: str) -> str:
    if len(token := token.strip()) < MIN_TOKEN_CHARACTERS:
        raise InputError(
            f"The token is too short to resist guessing: it needs {MIN_TOKEN_CHARACTERS} characters or more. "
            "A chief that is given none makes one."
        )
    return token


def read_token(path: Path) -> str:
    try:
        with path.expanduser().open("rb") as file:
            return checked_token(decoded(file.read(1000)))
    except OSError as error:
        raise InputError(f"Cannot read the token in {path}: {error.strerror}. Check the path.") from error


def run_token(folder: Path, given: str | None, renew: bool = False) -> str:
    """The given token, or the one that the run had before, or a new one."""
    path = folder / TOKEN_FILE
    token = checked_token(given or (read_token(path) if path.exists() and not renew else secrets.token_hex(16)))
    if token.startswith(INVITATION_PREFIX):
        raise InputError("An invitation cannot be a chief's token. Unset TDLEAF_TOKEN, or give another.")
    write_whole(path, f"{token}\n".encode(errors="surrogateescape"), mode=0o600)
    return token


def own_token() -> str:
    """A token that all of this user's commands on this host share, so that a classic start here needs none."""
    state_folder().mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(state_folder() / "token.lock"):
        return run_token(state_folder(), None)


@functools.cache
def _credentials(token: str) -> tuple[bytes, bytes]:
    seed = Scrypt(salt=b"tdleaf gate", length=32, n=2**15, r=8, p=1).derive(token.encode(errors="surrogateescape"))
    key, name = Ed25519PrivateKey.from_private_bytes(seed), x509.Name.from_rfc4514_string("CN=tdleaf")
    ever = datetime.datetime(1970, 1, 1), datetime.datetime(9999, 1, 1)  # no host's clock can be wrong enough
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *ever).sign(key, None)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(pem), private


def certificate_of(token: str) -> bytes:
    """As TLS carries it."""
    return ssl.PEM_cert_to_DER_cert(_credentials(token)[0].decode())


@functools.cache
def volunteer_tls_context() -> ssl.SSLContext:
    """It accepts any certificate, so the caller must compare the one that it gets with the invitation."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version, context.check_hostname = ssl.TLSVersion.TLSv1_3, False
    context.verify_mode = ssl.CERT_NONE
    return context


@functools.cache
def tls_context(token: str, server: bool) -> ssl.SSLContext:
    """A server's context also admits clients without a certificate. The gate then asks for their invitation."""
    certificate, key = _credentials(token)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version, context.check_hostname = ssl.TLSVersion.TLSv1_3, False
    context.verify_mode = ssl.CERT_OPTIONAL if server else ssl.CERT_REQUIRED
    context.load_verify_locations(cadata=certificate.decode())
    with tempfile.TemporaryDirectory() as private:  # the standard library loads a key only from a file
        Path(private, "key").write_bytes(certificate + key)
        context.load_cert_chain(Path(private, "key"))
    return context
