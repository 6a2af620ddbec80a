"""Runs the command line in a fork of a process that has already loaded TensorFlow and the compiled engine.

That saves each command several seconds. A test that gives its own `command` gets a new interpreter instead.
"""

import gc
import importlib
import multiprocessing
import os
import pkgutil
import signal
import sys

import psutil
import setproctitle

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["warm_preload"])


def preload():
    from tdleaf.cluster.ps.environment import load_tensorflow

    setproctitle.getproctitle()  # the library must find the command line before the environment changes
    load_tensorflow()
    import tdleaf
    from tdleaf.engine import embedding, facade

    for module in pkgutil.walk_packages(tdleaf.__path__, "tdleaf."):
        if module.name != "tdleaf.__main__":
            importlib.import_module(module.name)
    facade.prepare()
    embedding.prepare()
    gc.freeze()


def _run(words, cwd, env, files):
    from tdleaf import cli

    os.setsid()
    os.chdir(cwd)
    for_tensorflow = {name: value for name, value in os.environ.items() if name.startswith(("TF_", "GRPC_"))}
    os.environ.clear()
    os.environ.update(for_tensorflow | env)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number, (name, path) in enumerate(files.items()):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND if number else os.O_RDONLY), number)
        setattr(sys, name, open(number, "w" if number else "r", buffering=1, closefd=False))  # noqa: SIM115
    sys.argv = sys.orig_argv = ["tdleaf", *words]
    cli.main()


class WarmPopen(psutil.Process):
    """As much of `psutil.Popen` as the tests use."""

    def __init__(self, words, cwd, env, files):
        os.environ["PYTHONPATH"] = os.path.dirname(__file__)  # for the server, when it starts
        try:
            self._forked = _CONTEXT.Process(target=_run, args=(words, os.path.abspath(cwd), env, files))
            self._forked.start()
        finally:
            del os.environ["PYTHONPATH"]
        super().__init__(self._forked.pid)

    def poll(self):
        return self._forked.exitcode

    def wait(self, timeout=None):
        self._forked.join(timeout)
        return self.poll()

    def terminate(self):
        self._forked.terminate()
