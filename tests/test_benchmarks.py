"""The benchmarks keep working. Their figures are never asserted."""

import re
import subprocess
import sys

import pytest
from support import ROOT

SCRIPTS = sorted(path for path in (ROOT / "benchmarks").glob("*.py") if path.name != "common.py")
LOADS_ALL = """
import contextlib, runpy, sys
sys.path.insert(0, sys.argv[1])
for script in sys.argv[2:]:
    sys.argv = [script, "--help"]
    with contextlib.suppress(SystemExit):
        runpy.run_path(script, run_name="__main__")
"""


def test_every_script_explains_its_flags(run):
    usages = run("-c", LOADS_ALL, ROOT / "benchmarks", *SCRIPTS, command=[sys.executable]).out
    assert re.findall(r"^usage: (\S+)", usages, re.MULTILINE) == [script.name for script in SCRIPTS]


def test_every_script_uses_only_names_that_the_package_has(run):
    """A long benchmark cannot run here, but mypy finds a call that the package has outgrown."""
    flags = [
        "--follow-imports=silent",
        "--ignore-missing-imports",
        "--config-file=",
        f"--cache-dir={ROOT}/.mypy_cache/b",
    ]
    done = subprocess.run([sys.executable, "-m", "mypy", *flags, *SCRIPTS], cwd=ROOT, capture_output=True, text=True)
    assert "source files" in done.stdout
    assert re.findall(r'.*(?:Module "tdleaf|"[A-Z]\w+" has no attribute|\[call-arg\]).*', done.stdout) == []


@pytest.mark.parametrize(
    ("words", "figure"),
    [
        ("strength.py chess960 --games 2 --concurrency 1", "forfeits: none"),
        ("search_tuning.py razor_margin=100 --games 4 --nodes 200", "'games': 4"),
        ("time_management.py --games 2 --tc 0.2+0.002", "forfeits: "),
        ("win_rate.py --games 20 --nodes 200", "own fit"),
        ("landmarks.py --games 2", '"default": ('),
        ("volunteers.py replays --positions 10000", "of the time that playing them took"),
    ],
)
def test_a_short_run_prints_its_figure(run, words, figure):
    script, *flags = words.split()
    assert figure in run(ROOT / "benchmarks" / script, *flags, command=[sys.executable]).out
