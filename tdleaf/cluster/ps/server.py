"""A ps task. Whoever reaches its port can run code here, so it listens on loopback alone."""

import ipaddress
import logging
import os
import socket
import sys
import threading
from typing import Any

import psutil
import tensorflow as tf

from tdleaf.cluster.gate.sockets import free_ports
from tdleaf.errors import Error

_log = logging.getLogger(__name__)


def serve(ports: list[int], index: int) -> None:
    """Runs until the process is ended."""
    _server = _start(ports, index)
    threading.Event().wait()


def _start(ports: list[int], index: int) -> Any:
    cluster = tf.train.ClusterSpec({"ps": [f"127.0.0.1:{port}" for port in ports]})
    config = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=2)
    server = tf.distribute.Server(cluster, job_name="ps", task_index=index, config=config, start=False)
    _keep_to_loopback(ports[index])
    server.start()
    return server


def _keep_to_loopback(port: int) -> None:
    """TensorFlow binds every interface whatever it is told, so its socket is tied to the loopback device."""
    if sys.platform != "linux":
        _log.warning("Off Linux, the ps port %d is open to the network. Block it with a firewall.", port)
        return
    process = psutil.Process()
    listeners = [each for each in process.net_connections("tcp") if each.laddr.port == port and not each.raddr]
    if not listeners:
        raise Error(f"The ps could not listen on port {port}. Start again.")
    for listener in listeners:
        with socket.socket(fileno=os.dup(listener.fd)) as shared:
            shared.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
    for each in psutil.net_connections("tcp"):
        if each.raddr and each.laddr and each.laddr.port == port:
            peer = ipaddress.ip_address(each.raddr.ip)
            if not (getattr(peer, "ipv4_mapped", None) or peer).is_loopback:
                raise Error(f"{peer} connected to the ps port {port} before it was closed off. Start again.")


def check_server() -> str:
    """Has a real ps add two numbers, and returns TensorFlow's version."""
    ports = free_ports(1)
    server = _start(ports, 0)
    try:
        with tf.Graph().as_default(), tf.compat.v1.Session(f"grpc://127.0.0.1:{ports[0]}") as session:
            session.run(tf.add(1, 1), options=tf.compat.v1.RunOptions(timeout_in_ms=10_000))
    except tf.errors.OpError as error:
        raise Error(f"The ps at {server.target} does not answer: {error.message}. Allow loopback traffic.") from error
    return tf.__version__
