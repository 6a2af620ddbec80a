"""Tries the path that training takes: a ps in one process, and a session in another, behind this host's protection."""

from functools import partial

from tdleaf.cluster.ps.environment import load_tensorflow
from tdleaf.errors import Error
from tdleaf.host.isolation import Isolation
from tdleaf.host.supervisor import Child, Supervisor


def check_loopback(isolation: Isolation) -> None:
    load_tensorflow()
    from tdleaf.cluster.ps.server import check_server, serve

    ports, fronts, (port,) = isolation.ps_ports(1)
    with Supervisor() as supervisor, supervisor.interruptible():
        supervisor.start(Child("ps 0", partial(serve, ports, 0, fronts), isolation.enter))
        supervisor.start(Child("check", partial(check_server, port), isolation.enter, ends_host=True))
        while (status := supervisor.poll()) is None:
            pass
    if status:
        raise Error("A ps cannot be reached over loopback here, so training would fail. The reason is above.")
