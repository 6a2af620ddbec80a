"""Keeps a host's ps and tunnel from the network and from the host's other users. Whoever reaches one can run code.

Where the kernel allows it, the roles live in a network namespace of their own, which has only a loopback device. The
gate and the tunnel each hold a socket from the other side, and are the only ways in and out.
"""

import contextlib
import ctypes
import fcntl
import logging
import os
import socket
import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tdleaf.errors import InputError
from tdleaf.system.processes import CONTEXT

_log = logging.getLogger(__name__)
SWITCH = "TDLEAF_ISOLATION"
_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_SO_ATTACH_FILTER = 26
_IP_HEADER = 0xFFF00000  # a packet filter's SKF_NET_OFF
# Classic BPF, as (operation, steps to skip if true, if false, operand): keep only IPv4 packets from 127.0.0.0/8.
_FROM_LOOPBACK_ONLY = (
    (0x30, 0, 0, _IP_HEADER),  # load the byte that holds the version
    (0x74, 0, 0, 4),  # shift it right
    (0x15, 0, 3, 4),  # is it 4?
    (0x30, 0, 0, _IP_HEADER + 12),  # load the source address's first byte
    (0x15, 0, 1, 127),  # is it 127?
    (0x06, 0, 0, 0xFFFFFFFF),  # keep
    (0x06, 0, 0, 0),  # drop
)
_HELPER_SECONDS = 30


@dataclass(frozen=True, kw_only=True)
class Isolation:
    """`namespaces` are open descriptors. Without any, `close_off` keeps at least other hosts from a ps's socket."""

    summary: str
    listener: socket.socket  # on the roles' loopback, for a tunnel
    namespaces: Sequence[int] = ()
    close_off: Callable[[socket.socket], None] | None = None

    @property
    def paths(self) -> tuple[str, ...]:
        """By which this user's other processes can enter, for as long as this one lives."""
        return tuple(f"/proc/{os.getpid()}/fd/{descriptor}" for descriptor in self.namespaces)

    def enter(self) -> None:
        """The process must have only one thread."""
        enter(self.namespaces)

    def warn_if_weak(self) -> None:
        if not self.namespaces:
            _log.warning("%s", self.summary)


def _call_libc(function: str, *arguments: int) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def enter(namespaces: Sequence[int]) -> None:
    for descriptor in namespaces:
        _call_libc("setns", descriptor, 0)


@contextlib.contextmanager
def opened(paths: Sequence[str]) -> Iterator[list[int]]:
    """The descriptors of another process's `Isolation.paths`."""
    with contextlib.ExitStack() as stack:
        try:
            files = [stack.enter_context(open(path, "rb")) for path in paths]
        except OSError as error:
            raise InputError(
                f"Cannot enter the run's private network: {error.strerror}. Be the user who trains it, "
                "or join its chief: tdleaf tester HOST:PORT"
            ) from error
        yield [file.fileno() for file in files]


def _unshare() -> list[str]:
    """Returns the kinds of namespace that it has made, in the order in which to enter them."""
    with contextlib.suppress(PermissionError):
        _call_libc("unshare", _CLONE_NEWNET)
        return ["net"]
    user, group = os.geteuid(), os.getegid()
    _call_libc("unshare", _CLONE_NEWUSER | _CLONE_NEWNET)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    return ["user", "net"]


def _send_namespaces(channel: socket.socket) -> None:
    """Runs in a process of its own. Sends a listener and the namespaces, or else the reason why there are none."""
    try:
        descriptors = [os.open(f"/proc/self/ns/{kind}", os.O_RDONLY) for kind in _unshare()]
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
        listener = _loopback_listener()
        enter(descriptors[-1:])  # some sandboxes let a namespace be made, but not entered
        socket.send_fds(channel, [b"made"], [listener.fileno(), *descriptors])
    except OSError as error:
        channel.send(str(error.strerror).encode())


def _loopback_listener() -> socket.socket:
    return socket.create_server(("127.0.0.1", 0), backlog=1024)


def _bind_to_device(listener: socket.socket) -> None:
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")


def _filter_packets(listener: socket.socket) -> None:
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in _FROM_LOOPBACK_ONLY))
    reference = struct.pack("HP", len(_FROM_LOOPBACK_ONLY), ctypes.addressof(program))
    listener.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, reference)


def _lets_loopback_in(close_off: Callable[[socket.socket], None]) -> bool:
    """Binding to a device needs privileges before Linux 5.7. Under WSL2's mirrored networking, it shuts out all."""
    try:
        with _loopback_listener() as listener:
            close_off(listener)
            socket.create_connection(listener.getsockname(), timeout=2).close()
    except OSError:
        return False
    return True


def _without_namespace(reason: str) -> Isolation:
    ways = (_bind_to_device, _filter_packets) if sys.platform == "linux" else ()
    close_off = next(filter(_lets_loopback_in, ways), None)
    if close_off:
        risk = "Other hosts cannot reach the ps, but this machine's other users can, and could run code as you."
    else:
        risk = "Anyone who reaches ports 20000 to 32000 here could run code as you. Block them with a firewall."
    summary = f"There is no private network namespace here ({reason}). {risk}"
    return Isolation(summary=summary, listener=_loopback_listener(), close_off=close_off)


def _new_isolation() -> Isolation:
    if os.environ.get(SWITCH) == "off":
        return _without_namespace(f"{SWITCH} is off")
    if sys.platform != "linux":
        return _without_namespace("it needs Linux")
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            helper = CONTEXT.Process(target=_send_namespaces, args=(theirs,))
            helper.start()
        ours.settimeout(_HELPER_SECONDS)
        reason, descriptors, _, _ = socket.recv_fds(ours, 1024, 3)
        helper.join()
    if not descriptors:
        return _without_namespace(f"the kernel says: {reason.decode() or 'no'}")
    return Isolation(
        summary="A private network namespace keeps other hosts and other users from the ps.",
        listener=socket.socket(fileno=descriptors[0]),
        namespaces=descriptors[1:],
    )


@contextlib.contextmanager
def isolate() -> Iterator[Isolation]:
    """The best protection that this host allows."""
    isolation = _new_isolation()
    try:
        yield isolation
    finally:
        isolation.listener.close()
        for descriptor in isolation.namespaces:
            os.close(descriptor)
