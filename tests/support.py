"""What tests share: real tdleaf processes, outside programs, and positions."""

import contextlib
import json
import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import chess
import chess.pgn
import numpy as np
import psutil
import pytest
from warm import Warm, WarmPopen

from tdleaf.agents.game_kinds import kind_of
from tdleaf.config.settings import Config
from tdleaf.envs.chess.game import material_logits
from tdleaf.nn import architectures
from tdleaf.nn.architecture import Shape
from tdleaf.nn.weights import Weights
from tdleaf.runs.checkpoints import newest_checkpoint
from tdleaf.runs.folder import RunFolder
from tdleaf.runs.metrics import read_metrics

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
INPUTS = FIXTURES / "inputs"
ARCHITECTURES = list(architectures.ARCHITECTURES)
TDLEAF = [sys.executable, "-m", "tdleaf"]
WARM_TDLEAF, WARM_PYTHON = Warm(["-m", "tdleaf"]), Warm()
TOKEN = "a-token-for-these-tests"
WITH_TOKEN = {"TDLEAF_TOKEN": TOKEN}
# A run that learns little and costs little, for tests of the cluster.
SMALL = ["--hidden", 16, "--batch_size", 1024, "--workers", 1]
TINY = ["--game", "tictactoe", "--hidden", 8, "--workers", 1]  # the same, without the compiled engine's start-up


def program(name):
    folders = os.pathsep.join([os.environ["PATH"], "/usr/games", "/usr/sbin", str(ROOT / ".tools" / "bin")])
    return shutil.which(name, path=folders) or pytest.skip(f"{name} is not installed")


def needs_root():
    if os.geteuid() != 0:
        pytest.skip("needs root")


def _own_ports():
    """Below the ports that a ps or an outgoing connection takes, and apart from those of pytest's other processes."""
    first = 10_000 + 200 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    return iter(range(first, first + 200))


_PORTS = _own_ports()


def free_port():
    """Never the same one twice."""
    for port in _PORTS:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    pytest.fail("no port is free")


def eventually(condition, seconds=90):
    """The first true value of `condition()`. The deadline only ends a test that has failed."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return value


def is_alive(process):
    """A process shows as a zombie once its first thread has ended, but its other threads still hold its files."""
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    return False


class Process:
    def __init__(self, words, cwd, command=WARM_TDLEAF, env=None, text="", network=None):
        self._folder = tempfile.TemporaryDirectory()
        self._files = {name: Path(self._folder.name, name) for name in ("stdin", "stdout", "stderr")}
        self._files["stdin"].write_text(text)
        for name in ("stdout", "stderr"):
            self._files[name].touch()
        words, env = [*map(str, command), *map(str, words)], os.environ | (env or {})
        if isinstance(command, Warm):
            self.popen = WarmPopen(words, cwd, env, self._files, network)
            return
        if network:
            words = [program("nsenter"), f"--net={network}", *words]
        with contextlib.ExitStack() as stack:
            streams = {name: stack.enter_context(open(path, "a+")) for name, path in self._files.items()}
            streams["stdin"].seek(0)
            self.popen = psutil.Popen(words, cwd=cwd, env=env, start_new_session=True, **streams)

    @property
    def out(self):
        return self._files["stdout"].read_text()

    @property
    def err(self):
        return self._files["stderr"].read_text()

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)

    def family(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            return self.popen.children(recursive=True)
        return []

    def child(self, name):
        def titled():
            with contextlib.suppress(psutil.Error):
                return next(
                    (each for each in self.family() if " ".join(each.cmdline()).strip() == f"tdleaf: {name}"), None
                )

        return eventually(titled)

    def give_way(self):
        """A run that only has to keep going leaves most of the CPU to the tests beside it."""
        for child in self.family():
            with contextlib.suppress(psutil.Error):
                if " ".join(child.cmdline()).startswith("tdleaf: worker"):
                    for thread in child.threads():
                        with contextlib.suppress(ProcessLookupError):
                            os.setpriority(os.PRIO_PROCESS, thread.id, max(os.nice(0), 7))

    def says(self, text, times=1):
        def said():
            self.give_way()
            ended = self.popen.poll() is not None
            found = self.err.count(text) >= times
            assert found or not ended, self.err
            return found

        try:
            eventually(said)
        except AssertionError:
            pytest.fail(f"no {text!r} in:\n{self.err}")

    def finish(self, status=0):
        assert self.popen.wait(240) == status, self.err
        assert "Traceback" not in self.err, self.err
        return self

    def end(self):
        """Returns only when the whole family is dead, and so has let go of its ports and locks."""
        if self.popen.poll() is None:
            family = self.family()
            for process in [self.popen, *family]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            self.popen.wait()
            eventually(lambda: not any(map(is_alive, family)))


def records(folder, kind):
    return [record for record in read_metrics(RunFolder(str(folder))) if record["kind"] == kind]


def updates_seen(folder):
    """By the run's metrics."""
    return ([0] + [record["updates"] for record in records(folder, "progress")])[-1]


def newest(tmp_path, name="r"):
    return newest_checkpoint(RunFolder(tmp_path / "log" / name))


def games_in(path):
    with open(path) as file:
        return list(iter(lambda: chess.pgn.read_game(file), None))


def pgn_complaints(path):
    return subprocess.run([program("pgn-extract"), "-s", path], capture_output=True, text=True).stderr


def outside_data(name):
    """A folder of files that are not ours to ship. docs/contributing.md says what each must hold."""
    folder = Path(os.environ.get("TDLEAF_TEST_DATA", ""), name)
    return folder if "TDLEAF_TEST_DATA" in os.environ else pytest.skip("TDLEAF_TEST_DATA names no folder")


def self_play_of(game="chess", *networks, seed=0):
    self_play = kind_of(game).self_play(seed)
    self_play.set_networks(list(networks))
    return self_play


def random_weights(hidden=48, buckets=4, seed=0, architecture="two-view-screlu"):
    kind = architectures.architecture_named(architecture)
    shape = kind.shape_for(Shape(768, 32, hidden, buckets), Config(king_buckets=5))
    generator = np.random.default_rng(seed)
    tensors = {name: generator.normal(0, 0.1, size).astype(np.float32) for name, size in kind.tensors(shape).items()}
    for name, tensor in tensors.items():
        if name.endswith("pattern"):
            tensor /= 8
        elif name.endswith("_bias") and name != "output_bias":
            tensor += 0.3
    for name, prior in kind.linear_prior(shape, material_logits()).items():
        tensors[name] += prior.astype(np.float32)
    if architecture == "nnue":  # as an imported network has them
        tensors["output"] = np.rint(np.clip(tensors["output"], -1.98, 1.98) * 64) / 64
        tensors |= {name: np.rint(tensors[name] * 255) / 255 for name in ("input", "hidden_bias")}
    return Weights(game="chess", architecture=kind, shape=shape, tensors=tensors)


def random_game(seed, plies=200, fen=chess.STARTING_FEN, chess960=False):
    """Yields the board, which it then changes, before each move and at the end."""
    board, generator = chess.Board(fen, chess960=chess960), random.Random(seed)
    yield board
    while board.ply() < plies and (moves := list(board.legal_moves)):
        board.push(generator.choice(moves))
        yield board


def random_boards(count, seed=0):
    boards = (board.copy() for game in range(count) for board in random_game(seed + game) if board.ply() % 23 == 11)
    return [board for _, board in zip(range(count), (each for each in boards if not each.is_game_over()), strict=False)]
