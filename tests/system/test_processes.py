import sys
import time

import pytest

from tdleaf.cluster.ps.environment import check_tensorflow
from tdleaf.errors import Error
from tdleaf.system.processes import usable_cores
from tdleaf.system.waiting import Stopwatch


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/pod/box", {"pod/box/cpu.max": "max 100000", "pod/cpu.max": "100000 100000"}),
        (
            "4:cpu,cpuacct:/box",
            {"cpu,cpuacct/box/cpu.cfs_quota_us": "50000", "cpu,cpuacct/box/cpu.cfs_period_us": "100000"},
        ),
    ],
)
def test_usable_cores_respect_cgroups_and_affinity(tmp_path, monkeypatch, membership, files):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {1, 2, 3})
    assert usable_cores(tmp_path, tmp_path / "membership") == 3
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path, tmp_path / "membership") == 1


def test_windows_gets_no_more_processes_than_it_can_wait_for(run):
    code = "import os, sys, psutil, platformdirs, subprocess, multiprocessing\n"
    code += "sys.platform, os.sched_getaffinity = 'win32', lambda _: range(64)\n"
    code += "from pathlib import Path; from tdleaf.system import processes\n"
    code += "print(processes.usable_cores(Path('absent'), Path('absent')))"
    assert 32 < int(run("-c", code, command=[sys.executable]).out) <= 58  # 61, less the chief, the ps and the tester


def test_a_stopwatch_leaves_out_a_suspension(monkeypatch):
    readings = iter([0, 1, 2, 3602, 3603])
    with monkeypatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: next(readings))
        stopwatch = Stopwatch(step_seconds=2)
        assert [stopwatch.read() for _ in range(4)] == [1, 2, 4, 5]


def test_a_cpu_without_avx_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    (tmp_path / "cpuinfo").write_text("flags : fpu sse2 avx avx2\n")
    check_tensorflow(tmp_path / "cpuinfo")
    (tmp_path / "cpuinfo").write_text("flags : fpu sse2\n")
    with pytest.raises(Error, match="needs a CPU with AVX"):
        check_tensorflow(tmp_path / "cpuinfo")
