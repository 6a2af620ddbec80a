"""Runs Python in a fork of a process that has already loaded TensorFlow and the compiled engine.

That saves each command about five seconds. A test whose `command` is not `Warm` gets a new interpreter instead.
"""

import ctypes
import gc
import importlib
import multiprocessing
import os
import pkgutil
import runpy
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import psutil
import setproctitle

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(["warm_preload"])
_USUAL_RUNS = [({"game": "tictactoe", "hidden": 8}, 1), ({"game": "tictactoe", "hidden": 8}, 2), ({"hidden": 16}, 1)]


class Warm(list):
    """A command that begins with `python`, given by the words after that."""


def preload():
    from tdleaf.cluster.ps.environment import load_tensorflow

    setproctitle.getproctitle()  # the library must find the command line before the environment changes
    gc.disable()
    load_tensorflow()
    import tdleaf

    for module in pkgutil.walk_packages(tdleaf.__path__, "tdleaf."):
        if module.name != "tdleaf.__main__":
            importlib.import_module(module.name)
    _fill_caches()
    gc.freeze()
    gc.enable()


def _fill_caches():
    """Builds what most runs of the tests would each build for themselves."""
    from tdleaf.agents.schedule import for_new_run
    from tdleaf.cluster.protocol import Layout, RunInfo
    from tdleaf.cluster.ps.connection import RoleGraph
    from tdleaf.config.settings import Config
    from tdleaf.host import roles
    from tdleaf.ratings import health
    from tdleaf.report.page import write_report
    from tdleaf.runs.folder import RunFolder

    for settings, shards in _USUAL_RUNS:
        run = RunInfo(name="r", id="id", config=for_new_run(Config(**settings)), shards=shards)
        roles.preload(run, "worker")
        RoleGraph(Layout.of(run), "chief")
        health.probe_states(run.config.game)
    health._solved_tictactoe()
    with tempfile.TemporaryDirectory() as folder:
        write_report([RunFolder(Path(__file__).parent / "fixtures" / "run-2-tictactoe")], Path(folder, "report.html"))


def _become_a_new_process(cwd, env, files):
    os.chdir(cwd)
    for_tensorflow = {name: value for name, value in os.environ.items() if name.startswith(("TF_", "GRPC_"))}
    os.environ.clear()
    os.environ.update(for_tensorflow | env)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number, (name, path) in enumerate(files.items()):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND if number else os.O_RDONLY), number)
        setattr(sys, name, open(number, "w" if number else "r", buffering=1, closefd=False))  # noqa: SIM115


def _interpret(words):
    """Does what `python` does with these words."""
    from tdleaf.host import child_training

    child_training.subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": _ChildTraining})
    sys.orig_argv = ["python", *words]
    if words[0] == "-c":
        sys.argv = ["-c", *words[2:]]
        exec(words[1], {"__name__": "__main__"})
    elif words[0] == "-m":
        sys.argv = words[1:]
        runpy.run_module(words[1], run_name="__main__")
    else:
        sys.argv = words
        runpy.run_path(words[0], run_name="__main__")


def _run(words, cwd, env, files, network):
    os.setsid()
    if network:
        with open(network, "rb") as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
    _become_a_new_process(cwd, env, files)
    _interpret(words)


class _Forked(psutil.Process):
    """As much of `psutil.Popen` as the tests use."""

    def __init__(self, forked):
        self._forked = forked
        forked.start()
        super().__init__(forked.pid)

    @property
    def returncode(self):
        return self._forked.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._forked.join(timeout)
        return self.returncode

    def terminate(self):
        self._forked.terminate()


class WarmPopen(_Forked):
    """`network` is the path of a network namespace to run in."""

    def __init__(self, words, cwd, env, files, network=None):
        os.environ["PYTHONPATH"] = os.path.dirname(__file__)  # for the server, when it starts
        try:
            super().__init__(_SERVER.Process(target=_run, args=(words, os.path.abspath(cwd), env, files, network)))
        finally:
            del os.environ["PYTHONPATH"]


class _ChildTraining(_Forked):
    """A warm process forks each run of a study. The tests of `tdleaf.train` start a new interpreter, as users do."""

    def __init__(self, command, stdin, stdout, stderr, env):
        def train():
            _become_a_new_process(".", env, {"stdin": os.devnull, "stdout": stdout.name, "stderr": stderr.name})
            _interpret(command[command.index("-m") :])

        super().__init__(multiprocessing.get_context("fork").Process(target=train))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.wait()
