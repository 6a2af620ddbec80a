"""Readies a process for TensorFlow. Call `load_tensorflow` before anything else imports it."""

import contextlib
import ctypes
import gc
import importlib
import importlib.util
import os
import platform
import re
import sys
from pathlib import Path
from types import ModuleType

from tdleaf.errors import Error

# Without the first option, a proxy variable diverts even loopback. The rest make a reconnection quick.
# The "min" is the deadline of an attempt. With a short one, a large host's attempts would crowd each other out.
_GRPC_OPTIONS = (
    "grpc.enable_http_proxy=0,grpc.initial_reconnect_backoff_ms=200,"
    "grpc.min_reconnect_backoff_ms=20000,grpc.max_reconnect_backoff_ms=1000"
)
# glibc's M_TRIM_THRESHOLD, M_MMAP_THRESHOLD and M_ARENA_MAX: else each gradient's memory is mapped anew.
_MALLOC_OPTIONS = {-1: 64 << 20, -3: 32 << 20, -8: 2}


def release_memory() -> None:
    """Gives freed memory back to the system, where the C library can."""
    with contextlib.suppress(OSError, AttributeError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)


def check_tensorflow(cpu_info: Path = Path("/proc/cpuinfo")) -> None:
    """A light install has no TensorFlow. Without AVX, importing it ends the process with "Illegal instruction"."""
    if "tensorflow" not in sys.modules and not importlib.util.find_spec("tensorflow"):
        raise Error(
            "This needs TensorFlow, which a light install leaves out. To get it, run `make install` or "
            "`pip install .` in tdleaf's folder. Playing, matches and joining by invitation work without it."
        )
    if platform.machine() == "x86_64" and cpu_info.exists() and not re.search(r"\bavx\b", cpu_info.read_text()):
        raise Error(
            "Training needs TensorFlow, which needs a CPU with AVX, and this one has none. In a virtual machine, "
            "choose the CPU type `host`. Playing, matches and joining by invitation work without it."
        )


def _import_quickly() -> ModuleType:
    """In half the time: without Keras, which TensorFlow loads if it can, and without collecting garbage meanwhile."""
    sys.modules.setdefault("keras", None)  # type: ignore[arg-type]
    gc.disable()
    try:
        return importlib.import_module("tensorflow")
    finally:
        gc.enable()
        if sys.modules["keras"] is None:
            del sys.modules["keras"]


def load_tensorflow() -> None:
    if "tensorflow" in sys.modules:
        return
    check_tensorflow()
    os.environ["TF_GRPC_DEFAULT_OPTIONS"] = _GRPC_OPTIONS
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ["TF_NUM_INTRAOP_THREADS"] = "1"
    # Merely building a graph starts the shared pool. A forked child would inherit it without its thread, and hang
    # in the first large copy. So each device gets its own.
    os.environ["TF_OVERRIDE_GLOBAL_THREADPOOL"] = "true"
    with contextlib.suppress(OSError, AttributeError, TypeError):
        for option, value in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, value)
    sys.stderr.flush()
    stderr = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:  # some start-up notes ignore the log level
            os.dup2(nowhere.fileno(), 2)
        tensorflow = _import_quickly()
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
    tensorflow.get_logger().setLevel("CRITICAL")  # it calls closing a session that is gone an error
