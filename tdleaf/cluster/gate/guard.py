"""Keeps other users and other hosts from a ps, where it cannot have a network namespace of its own.

TensorFlow listens on every interface and asks for no secret. So its socket gets a TCP-MD5 key, and the kernel then
drops every connection that lacks the key. Only a relay inside the ps's process has the key. The relay listens on
loopback, and lets a connection through only if the kernel says that it comes from this user.
"""

import contextlib
import ipaddress
import logging
import os
import secrets
import socket
import struct
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

_log = logging.getLogger(__name__)

_TCP_MD5SIG_EXT, _HAS_PREFIX = 32, 1
_ESTABLISHED = "01"
_LOOPBACK = "127.0.0.1"
_CHUNK_BYTES = 1 << 20
_PROBE_SECONDS = 0.1


def _set_key(connection: socket.socket, key: bytes, address: str, prefix_bits: int) -> None:
    """Signs the traffic with the addresses that have this prefix. An empty `key` removes the earlier one."""
    if connection.family == socket.AF_INET6:
        packed = ipaddress.IPv6Address(address if ":" in address else f"::ffff:{address}").packed
        peer = struct.pack("H6x16s", socket.AF_INET6, packed)
    else:
        peer = struct.pack("H2x4s", socket.AF_INET, socket.inet_aton(address))
    option = struct.pack("128sBBHi80s", peer, _HAS_PREFIX, prefix_bits, len(key), 0, key)
    connection.setsockopt(socket.IPPROTO_TCP, _TCP_MD5SIG_EXT, option)


def require_key(listener: socket.socket, key: bytes) -> None:
    for everyone in ("0.0.0.0", "::") if listener.family == socket.AF_INET6 else ("0.0.0.0",):
        _set_key(listener, key, everyone, prefix_bits=0)


def _connect_with_key(port: int, key: bytes, seconds: float | None = None) -> socket.socket:
    with contextlib.ExitStack() as closing:
        connection = closing.enter_context(socket.socket())
        _set_key(connection, key, _LOOPBACK, prefix_bits=32)
        connection.settimeout(seconds)
        connection.connect((_LOOPBACK, port))
        closing.pop_all()
    return connection


def is_available() -> bool:
    """Whether this kernel lets a key in, shuts out a connection without it, and names a connection's user."""
    key = secrets.token_bytes(32)
    try:
        with socket.create_server((_LOOPBACK, 0)) as listener, socket.socket() as stranger:
            require_key(listener, key)
            stranger.settimeout(_PROBE_SECONDS)
            with _connect_with_key(listener.getsockname()[1], key, seconds=5), listener.accept()[0] as accepted:
                return stranger.connect_ex(listener.getsockname()) != 0 and is_own_user(accepted)
    except OSError:
        return False


def _table_name(address: str, port: int) -> str:
    """An IPv4 end of a connection, as /proc/net/tcp writes it. In tcp6, this is the end of the name."""
    return f"{int.from_bytes(socket.inet_aton(address), sys.byteorder):08X}:{port:04X}"


def is_own_user(connection: socket.socket) -> bool:
    """Whether the other end of a loopback connection is an open socket of this user. A closed one has no owner."""
    with contextlib.suppress(OSError):
        theirs, ours = _table_name(*connection.getpeername()), _table_name(*connection.getsockname())
        mapped = f"{0:016X}{int.from_bytes(bytes([0, 0, 255, 255]), sys.byteorder):08X}"
        for table, prefix in (("tcp", ""), ("tcp6", mapped)):
            for row in Path("/proc/net", table).read_text().splitlines()[1:]:
                _, local, remote, state, _, _, _, user, _, inode, *_ = row.split()
                if (local, remote, state) == (prefix + theirs, prefix + ours, _ESTABLISHED):
                    return inode != "0" and int(user) == os.geteuid()
    return False


def own_sockets() -> Iterator[socket.socket]:
    """A duplicate of each TCP socket of this process. Each is closed when the next is asked for."""
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/self/fd/{name}").startswith("socket:"):
                with socket.socket(fileno=os.dup(int(name))) as duplicate:
                    if duplicate.family in (socket.AF_INET, socket.AF_INET6):
                        yield duplicate


def _drop_key(inner: socket.socket, port: int) -> None:
    """Signing would cost a tenth of a worker's time. Once the ps has accepted the connection, both ends stop it."""
    inner.recv(1, socket.MSG_PEEK)  # a gRPC server speaks first
    for other in own_sockets():
        with contextlib.suppress(OSError):
            if (other.getsockname()[1], other.getpeername()[1]) == (port, inner.getsockname()[1]):
                _set_key(other, b"", _LOOPBACK, prefix_bits=32)
                _set_key(inner, b"", _LOOPBACK, prefix_bits=32)
                return


def _copy(source: socket.socket, sink: socket.socket) -> None:
    buffer = memoryview(bytearray(_CHUNK_BYTES))
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while count := source.recv_into(buffer):
            sink.sendall(buffer[:count])
    for end in (source, sink):
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


def _carry(outer: socket.socket, port: int, key: bytes) -> None:
    with outer, contextlib.suppress(OSError):
        if not is_own_user(outer):
            _log.debug("Refused a connection to the ps that is not this user's.")
            return
        with _connect_with_key(port, key) as inner:
            _drop_key(inner, port)
            replies = threading.Thread(target=_copy, args=(inner, outer), daemon=True)
            replies.start()
            _copy(outer, inner)
            replies.join()


def relay(front: socket.socket, port: int, key: bytes) -> None:
    """Never returns. Carries this user's connections from the listener `front` to the ps on `port`."""
    while True:
        with contextlib.suppress(ConnectionError):
            threading.Thread(target=_carry, args=(front.accept()[0], port, key), daemon=True).start()
