"""As a user without privileges, which is how people train."""

import os
import socket
import subprocess
import sys

from support import needs_root

OWNER = """
import ctypes, os, socket, sys, multiprocessing.popen_fork, multiprocessing.connection, encodings.idna
from tdleaf.host.isolation import isolate
os.setgid(65534), os.setuid(65534)
ctypes.CDLL(None).prctl(4, 1)  # dumpable, as after a login
with isolate() as isolation:
    address = isolation.listener.getsockname()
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
