"""As a user without privileges, which is how people train."""

import os
import socket
import subprocess
import sys

import pytest
from support import needs_root

from tdleaf.cluster.gate import guard
from tdleaf.errors import InputError
from tdleaf.host.isolation import isolate

OWNER = """
import ctypes, os, socket, sys, multiprocessing.popen_fork, multiprocessing.connection, encodings.idna
from tdleaf.host.isolation import isolate
os.setgid(65534), os.setuid(65534)
ctypes.CDLL(None).prctl(4, 1)  # dumpable, as after a login
with isolate(listeners=1) as isolation:
    address = isolation.listeners[0].getsockname()
    print(address[1], *isolation.paths, flush=True)
    sys.stdin.read()
    isolation.enter()
    socket.create_connection(address).close()
    print(os.getuid(), socket.if_nameindex())
"""


def test_only_the_owners_processes_reach_the_private_loopback():
    needs_root()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", OWNER], env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}, **pipes
    ) as owner:
        port, *namespaces = owner.stdout.readline().split()
        assert len(namespaces) == 2
        with socket.socket() as outsider:
            assert outsider.connect_ex(("127.0.0.1", int(port))) != 0
        other_user = subprocess.run(["stat", "-L", *namespaces], user=65533, capture_output=True, text=True)
        assert other_user.stderr.count("Permission denied") == 2
        assert owner.communicate("")[0].startswith("65534 [(1, 'lo')")


def test_with_no_protection_to_be_had_the_user_must_accept_the_risk(monkeypatch):
    monkeypatch.setenv("TDLEAF_ISOLATION", "off")
    monkeypatch.setattr(guard, "is_available", lambda: False)
    with pytest.raises(InputError, match="--allow_unprotected_ps"), isolate():
        pass
    with isolate(allow_unprotected=True) as isolation:
        assert not isolation.is_guarded


def test_a_connection_whose_sender_has_closed_it_belongs_to_nobody():
    """The kernel lists such a socket as root's."""
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as sender,
        listener.accept()[0] as accepted,
    ):
        assert guard.is_own_user(accepted)
        sender.close()
        assert not guard.is_own_user(accepted)
