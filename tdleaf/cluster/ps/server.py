"""A ps task. Whoever reaches its port can run code here, so it is kept from the network."""

import ipaddress
import os
import socket
import threading
from collections.abc import Callable

import psutil
import tensorflow as tf

from tdleaf.errors import Error

_v1 = tf.compat.v1
_CHECK_SECONDS = 30


def serve(ports: list[int], index: int, close_off: Callable[[socket.socket], None] | None = None) -> None:
    """Runs until the process is ended.

    TensorFlow binds every interface whatever it is told. Outside a private network, `close_off` is given its socket.
    """
    cluster = tf.train.ClusterSpec({"ps": [f"127.0.0.1:{port}" for port in ports]})
    config = _v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=2)
    server = tf.distribute.Server(cluster, job_name="ps", task_index=index, config=config, start=False)
    if close_off:
        _keep_to_loopback(ports[index], close_off)
    server.start()
    threading.Event().wait()


def _keep_to_loopback(port: int, close_off: Callable[[socket.socket], None]) -> None:
    listeners = [each for each in psutil.Process().net_connections("tcp") if each.laddr.port == port and not each.raddr]
    if not listeners:
        raise Error(f"The ps could not listen on port {port}. Start again.")
    for listener in listeners:
        with socket.socket(fileno=os.dup(listener.fd)) as shared:
            close_off(shared)
    for each in psutil.net_connections("tcp"):
        if each.raddr and each.laddr and each.laddr.port == port:
            peer = ipaddress.ip_address(each.raddr.ip)
            if not (getattr(peer, "ipv4_mapped", None) or peer).is_loopback:
                raise Error(f"{peer} connected to the ps port {port} before it was closed off. Start again.")


def check_server(port: int) -> None:
    """Has the ps of another process add two numbers."""
    config = _v1.ConfigProto(operation_timeout_in_ms=1000 * _CHECK_SECONDS)
    try:
        with tf.Graph().as_default():
            _v1.Session(f"grpc://127.0.0.1:{port}", config=config).run(tf.add(1, 1))
    except tf.errors.OpError as error:
        raise Error(f"The ps on port {port} does not answer: {error.message[:200]}. Allow loopback traffic.") from error
