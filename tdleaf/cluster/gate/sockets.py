"""Addresses, listening sockets, and the copying of bytes that the gate and its tunnels share."""

import asyncio
import contextlib
import errno
import ipaddress
import random
import re
import socket
import time
from dataclasses import dataclass
from typing import Any

import psutil

from tdleaf.errors import Error, InputError

DEFAULT_PORT = 2222
Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]
BUFFER_BYTES = 1 << 20
SILENCE_SECONDS = 40  # a chief speaks every few seconds, so a link that has been silent for this long is dead
_DEAD_PEER_SECONDS = 8  # longer, and TCP's pauses between retries would outlast a cut by more than this
_BIND_TRIES, _BIND_PAUSE_SECONDS = 30, 0.1  # a chief that was just killed takes a moment to let go of its port
_PS_PORTS = range(20_000, 32_000)  # below those that outgoing connections take, so a ps can always come back


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        found = re.fullmatch(r"(?:\[([\w:.%]+)\]|([\w.-]{0,253}))(?::(\d{1,5}))?", text.strip(), re.ASCII)
        if not found or not text.strip() or int(found[3] or 0) > 65535:
            raise InputError(f"{text!r} is not an address. Write HOST:PORT, such as 10.0.0.5:2222 or [::1]:2222.")
        return cls(found[1] or found[2] or "0.0.0.0", int(found[3] or DEFAULT_PORT))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def resolve(self) -> list[Any]:
        """As `socket.getaddrinfo`, with IPv4 first."""
        try:
            return sorted(socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM), key=lambda each: each[0])
        except (socket.gaierror, UnicodeError) as error:
            raise Error(f"The name {self.host} does not resolve. Check its spelling, or use an IP address.") from error


def is_this_host(address: Address) -> bool:
    own = {each.address.partition("%")[0] for addresses in psutil.net_if_addrs().values() for each in addresses}
    found = [plain_ip(place[4][0]) for place in address.resolve()]
    return any(ip in own or ipaddress.ip_address(ip).is_loopback for ip in found)


def plain_ip(text: str) -> str:
    address = ipaddress.ip_address(text.partition("%")[0])
    return str(getattr(address, "ipv4_mapped", None) or address)


def listen_on(address: Address) -> socket.socket:
    """[::] stands for every address, also on a host without IPv6."""
    if address.host == "::" and not socket.has_dualstack_ipv6():
        address = Address("0.0.0.0", address.port)
    family, *_, where = address.resolve()[0]
    for _ in range(_BIND_TRIES):
        try:
            return socket.create_server(where, family=family, backlog=1024, dualstack_ipv6=address.host == "::")
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise InputError(
                    f"Cannot listen on {address}: {error.strerror}. Use this machine's address, or 0.0.0.0."
                ) from error
        time.sleep(_BIND_PAUSE_SECONDS)
    raise InputError(f"Port {address.port} is already in use on {address.host}. Choose another.")


def own_addresses(address: Address) -> list[Address]:
    """How other machines can reach a listener, the likeliest way first."""
    if address.host not in ("0.0.0.0", "::"):
        return [address]
    states = psutil.net_if_stats()
    hosts = [
        (name.startswith(("docker", "br-", "virbr")), each.address)
        for name, addresses in psutil.net_if_addrs().items()
        for each in addresses
        if each.family == socket.AF_INET
        and not each.address.startswith("127.")
        and name in states
        and states[name].isup
    ]
    return [Address(host, address.port) for _, host in sorted(hosts)] or [Address("127.0.0.1", address.port)]


def free_ports(count: int) -> list[int]:
    ports: list[int] = []
    for port in random.SystemRandom().sample(_PS_PORTS, 1000):
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("", port))
            ports.append(port)
        if len(ports) == count:
            return ports
    raise Error(f"No port from {_PS_PORTS.start} to {_PS_PORTS.stop} is free for the ps. Close some programs.")


def notice_dead_peer(connection: Any) -> None:
    """Else a connection to a host that has vanished stays open for hours."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    options = {
        "TCP_NODELAY": 1,
        "TCP_KEEPIDLE": 3,
        "TCP_KEEPALIVE": 3,  # macOS's name for the same
        "TCP_KEEPINTVL": 2,
        "TCP_USER_TIMEOUT": 1000 * _DEAD_PEER_SECONDS,
    }
    for name, value in options.items():
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def peer_certificate(stream: Stream) -> bytes:
    """Empty if the other end has shown none."""
    return stream[1].get_extra_info("ssl_object").getpeercert(binary_form=True) or b""


async def splice(one: Stream, other: Stream, silence_seconds: float | None = None) -> None:
    """Copies both ways until either end closes, or `other` has been silent for so long. Then it closes both."""

    async def copy(source: Stream, sink: Stream, patience_seconds: float | None = None) -> None:
        with contextlib.suppress(OSError):
            while data := await asyncio.wait_for(source[0].read(BUFFER_BYTES), patience_seconds):
                sink[1].write(data)
                await sink[1].drain()
        for stream in (source, sink):
            stream[1].transport.abort()

    await asyncio.gather(copy(one, other), copy(other, one, silence_seconds))
