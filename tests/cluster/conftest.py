import pytest
from support import WARM_PYTHON, Process

from tdleaf.cluster.gate.sockets import free_ports

SERVE = "from tdleaf.host.roles import run_role; run_role('ps', {}, {})"


@pytest.fixture(scope="module")
def addresses():
    """Of a ps of two shards."""
    ports = free_ports(2)
    tasks = [Process(["-c", SERVE.format(ports, index)], ".", WARM_PYTHON) for index in range(2)]
    yield [f"127.0.0.1:{port}" for port in ports]
    for task in tasks:
        task.end()
