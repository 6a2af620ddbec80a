import gc
import os
import sys

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ.pop("TDLEAF_TOKEN", None)

import hypothesis
import pytest
from support import Process

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def tensorflow():
    """For the few tests that need it in their own process."""
    from tdleaf.cluster.ps.environment import load_tensorflow

    load_tensorflow()
    return sys.modules["tensorflow"]


@pytest.fixture(autouse=True)
def own_state(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


@pytest.fixture
def start(tmp_path):
    """Starts tdleaf in the test's folder, and ends what is left of it afterwards."""
    started = []

    def start(*words, **options):
        started.append(Process(words, **{"cwd": tmp_path} | options))
        return started[-1]

    yield start
    for process in started:
        process.end()
        print(process.err[-3000:])  # shown if the test has failed


@pytest.fixture
def run(start):
    """Runs tdleaf to its end, which must be with `status`."""
    return lambda *words, status=0, **options: start(*words, **options).finish(status)


def pytest_collection_modifyitems(items):
    """The longest files start first, so that none is left to run alone at the end."""
    slow = [
        "hosts",
        "faults",
        "volunteers",
        "gpu_workers",
        "kernels",
        "compiling",
        "train",
        "object_storage",
        "docs",
        "stopping",
        "trainers",
        "compare",
        "api",
    ]
    order = {f"test_{name}": place for place, name in enumerate(slow)}
    items.sort(key=lambda item: order.get(item.path.stem, len(slow)))
    gc.freeze()  # otherwise each full collection would visit all that the imports have made


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("TDLEAF_ALLOW_NO_SKIP") and "TDLEAF_TEST_DATA" not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"No test may be skipped here: {report.longrepr}"
    return report
