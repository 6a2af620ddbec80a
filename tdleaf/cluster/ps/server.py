"""A ps task. Whoever reaches its port can run code here, so it is kept from the network."""

import secrets
import socket
import threading
from collections.abc import Sequence

import psutil
import tensorflow as tf

from tdleaf.cluster.gate import guard
from tdleaf.errors import Error

_v1 = tf.compat.v1
_CHECK_SECONDS = 30


def serve(ports: list[int], index: int, fronts: Sequence[socket.socket] = ()) -> None:
    """Never returns. With `fronts`, each ps task is locked, and is reached through the relay on its front listener."""
    addresses = [f"127.0.0.1:{port}" for port in ports]
    config = _v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=2)
    server = tf.distribute.Server({"ps": addresses}, job_name="ps", task_index=index, config=config, start=False)
    key = secrets.token_bytes(32)
    if fronts:
        _lock(ports[index], key)
    server.start()
    if fronts:
        guard.relay(fronts[index], ports[index], key)
    threading.Event().wait()


def _lock(port: int, key: bytes) -> None:
    """TensorFlow opens its port before anything can protect it. Whoever has come in by then stops the ps."""
    is_locked = False
    for each in guard.own_sockets():
        if each.getsockname()[1] == port and each.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
            guard.require_key(each, key)
            is_locked = True
    if not is_locked:
        raise Error(f"The ps could not listen on port {port}. Start again.")
    for early in psutil.net_connections("tcp"):
        if (
            early.laddr
            and early.laddr.port == port
            and early.status in (psutil.CONN_ESTABLISHED, psutil.CONN_CLOSE_WAIT)
        ):
            raise Error(f"Something connected to the ps's port {port} before it was locked. Start again.")


def check_server(port: int) -> None:
    """Has the ps of another process add two numbers."""
    config = _v1.ConfigProto(operation_timeout_in_ms=1000 * _CHECK_SECONDS)
    try:
        with tf.Graph().as_default():
            _v1.Session(f"grpc://127.0.0.1:{port}", config=config).run(tf.add(1, 1))
    except tf.errors.OpError as error:
        raise Error(f"The ps on port {port} does not answer: {error.message[:200]}. Allow loopback traffic.") from error
