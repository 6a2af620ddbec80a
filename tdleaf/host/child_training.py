"""Trains a run in a process of its own. The caller may have threads or TensorFlow, and then could not fork safely."""

import contextlib
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any

from tdleaf.config.settings import Launch
from tdleaf.config.settings_file import settings_text
from tdleaf.errors import Error, InputError
from tdleaf.runs.folder import RunFolder
from tdleaf.runs.metrics import MetricsTail, Record
from tdleaf.runs.s3.staging import working_folder

_POLL_SECONDS = 0.5


def train_in_child(run: str, settings: Mapping[str, Any], on_record: Callable[[Record], object]) -> None:
    """Does what `tdleaf train` does. If `on_record` raises, or on Ctrl-C, the run stops with a last checkpoint."""
    folder = RunFolder.named(run, settings.get("runs_dir", Launch.runs_dir))
    caller = secrets.token_hex(8)
    tail = MetricsTail(RunFolder(working_folder(folder)), caller)
    with tempfile.TemporaryDirectory() as scratch, open(Path(scratch, "log"), "w+", errors="replace") as log:
        settings_file = Path(scratch, "settings.toml")
        settings_file.write_text(settings_text(settings), encoding="utf-8")
        command = [sys.executable, "-P", "-m", "tdleaf", "train", run, "--config", str(settings_file)]
        if status := _follow(command, log, caller, tail, on_record):
            log.seek(0)
            message = f"\n{log.read()}".rpartition("\nerror: ")[2].strip()[-2000:]
            raise (InputError if status == 2 else Error)(message)


def _follow(
    command: list[str], log: IO[str], caller: str, tail: MetricsTail, on_record: Callable[[Record], object]
) -> int:
    """The child finds modules where this process does, and stops if this process dies."""
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "TDLEAF_CALLER": caller,
        "TDLEAF_PARENT": str(os.getpid()),
    }
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment) as process:
        try:
            while True:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
                for record in tail.read():
                    on_record(record)
                if process.returncode is not None:
                    return process.returncode
        finally:
            process.terminate()
            process.wait()
