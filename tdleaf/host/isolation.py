"""Keeps a host's ps and tunnel from the network and from the host's other users. Whoever reaches one can run code.

Where the kernel allows it, the roles live in a network namespace of their own, which has only a loopback device. The
gate and the tunnel each hold a socket from the other side, and are the only ways in and out. Elsewhere,
`cluster/gate/guard.py` protects the ps and the tunnel.
"""

import contextlib
import ctypes
import os
import socket
import struct
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tdleaf.cluster.gate import guard
from tdleaf.cluster.gate.sockets import free_ports
from tdleaf.errors import InputError
from tdleaf.system.processes import CONTEXT

SWITCH = "TDLEAF_ISOLATION"
_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_HELPER_SECONDS = 30


@dataclass(frozen=True, kw_only=True)
class Isolation:
    """`namespaces` are open descriptors. Without any, the guard protects the ps, if it `is_guarded`."""

    summary: str
    listeners: Sequence[socket.socket]  # on the roles' loopback, for a tunnel
    namespaces: Sequence[int] = ()
    is_guarded: bool = False

    @property
    def paths(self) -> tuple[str, ...]:
        """By which this user's other processes can enter, for as long as this one lives."""
        return tuple(f"/proc/{os.getpid()}/fd/{descriptor}" for descriptor in self.namespaces)

    def enter(self) -> None:
        """The process must have only one thread."""
        enter(self.namespaces)

    def ps_ports(self, count: int) -> tuple[list[int], list[socket.socket], list[int]]:
        """The ps tasks' own ports, the guard's listeners in front of them, and the ports for clients."""
        ports, fronts = free_ports(count), _loopback_listeners(count if self.is_guarded else 0)
        return ports, fronts, [front.getsockname()[1] for front in fronts] or ports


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


def _send_namespaces(channel: socket.socket, count: int) -> None:
    """Runs in a process of its own. Sends listeners and the namespaces, or else the reason why there are none."""
    import fcntl  # Windows has none, and volunteers there import this module

    try:
        descriptors = [os.open(f"/proc/self/ns/{kind}", os.O_RDONLY) for kind in _unshare()]
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
        listeners = _loopback_listeners(count)
        enter(descriptors[-1:])  # some sandboxes let a namespace be made, but not entered
        socket.send_fds(channel, [b"made"], [*(listener.fileno() for listener in listeners), *descriptors])
    except OSError as error:
        channel.send(str(error.strerror).encode())


def _loopback_listeners(count: int) -> list[socket.socket]:
    return [socket.create_server(("127.0.0.1", 0), backlog=1024) for _ in range(count)]


def _without_namespace(reason: str, allow_unprotected: bool, listeners: int) -> Isolation:
    if guard.is_available():
        summary = (
            f"A key on its socket keeps other hosts and other users from the ps. There is no namespace ({reason})."
        )
        return Isolation(summary=summary, listeners=_loopback_listeners(listeners), is_guarded=True)
    summary = (
        f"Nothing can protect the ps here: there is no network namespace ({reason}), and no TCP-MD5. Other users, and "
        "any host that reaches ports 20000 to 32000, could run code as you."
    )
    if not allow_unprotected:
        raise InputError(f"{summary} To accept that risk, give --allow_unprotected_ps.")
    return Isolation(summary=summary, listeners=_loopback_listeners(listeners))


def _new_isolation(allow_unprotected: bool, listeners: int) -> Isolation:
    if os.environ.get(SWITCH) == "off":
        return _without_namespace(f"{SWITCH} is off", allow_unprotected, listeners)
    if sys.platform != "linux":
        return _without_namespace("it needs Linux", allow_unprotected, listeners)
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            helper = CONTEXT.Process(target=_send_namespaces, args=(theirs, listeners))
            helper.start()
        ours.settimeout(_HELPER_SECONDS)
        reason, descriptors, _, _ = socket.recv_fds(ours, 1024, listeners + 2)
        helper.join()
    if not descriptors:
        return _without_namespace(f"the kernel says: {reason.decode() or 'no'}", allow_unprotected, listeners)
    return Isolation(
        summary="A private network namespace keeps other hosts and other users from the ps.",
        listeners=[socket.socket(fileno=descriptor) for descriptor in descriptors[:listeners]],
        namespaces=descriptors[listeners:],
    )


@contextlib.contextmanager
def isolate(allow_unprotected: bool = False, listeners: int = 0) -> Iterator[Isolation]:
    """The best protection that this host allows, with so many `listeners` inside it."""
    isolation = _new_isolation(allow_unprotected, listeners)
    try:
        yield isolation
    finally:
        for listener in isolation.listeners:
            listener.close()
        for descriptor in isolation.namespaces:
            os.close(descriptor)
