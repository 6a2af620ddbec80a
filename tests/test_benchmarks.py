"""The benchmarks keep working. Their figures are never asserted."""

import sys

import pytest
from support import ROOT

SCRIPTS = sorted(path for path in (ROOT / "benchmarks").glob("*.py") if path.name != "common.py")
LOADS_ALL = """
import runpy, sys
sys.path.insert(0, sys.argv[1])
for script in sys.argv[2:]:
    print(callable(runpy.run_path(script)["main"]))
"""


def test_every_script_loads(run):
    assert run("-c", LOADS_ALL, ROOT / "benchmarks", *SCRIPTS, command=[sys.executable]).out.split() == ["True"] * len(
        SCRIPTS
    )


@pytest.mark.parametrize(
    ("words", "figure"),
    [
        ("strength.py chess960 --games 2 --concurrency 1", "forfeits: none"),
        ("search_tuning.py razor_margin=100 --games 4 --nodes 200", "'games': 4"),
        ("time_management.py --games 2 --tc 0.2+0.002", "forfeits: "),
        ("landmarks.py --games 2", '"default": ('),
    ],
)
def test_a_short_run_prints_its_figure(run, words, figure):
    script, *flags = words.split()
    assert figure in run(ROOT / "benchmarks" / script, *flags, command=[sys.executable]).out
