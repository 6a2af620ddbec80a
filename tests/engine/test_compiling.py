import os
import shutil
import sys

from support import ROOT, TDLEAF

from tdleaf.engine import facade
from tdleaf.engine.cache import cache_folder

LOADS = """
from tdleaf.engine import facade
from tdleaf.engine import search
facade.prepare()
print(len(search.deepen.stats.cache_hits), len(search.deepen.stats.cache_misses))
"""
COMPILES_IN_THREADS = """
from concurrent.futures import ThreadPoolExecutor
from tdleaf.engine import embedding
with ThreadPoolExecutor(4) as pool:
    print([rows.tolist() for rows, _ in pool.map(lambda feature: embedding.padded_lists([[feature]], 1, 4), range(4))])
"""


def test_a_second_process_loads_the_cache(run):
    facade.prepare()
    done = run("-c", LOADS, command=[sys.executable])
    assert done.out.split() == ["1", "0"]
    assert ROOT not in cache_folder().parents


def test_several_threads_may_be_the_first_to_need_a_kernel(run, tmp_path):
    done = run("-c", COMPILES_IN_THREADS, command=[sys.executable], env={"TDLEAF_CACHE": str(tmp_path)})
    assert done.out.strip() == "[[[0]], [[1]], [[2]], [[3]]]"


def test_a_cache_that_cannot_be_written_is_an_error_with_its_fix(run, tmp_path):
    (tmp_path / "file").touch()
    env = {"XDG_CACHE_HOME": str(tmp_path / "file"), "TDLEAF_CACHE": ""}
    assert "Set TDLEAF_CACHE" in run("match", "material", "random", command=TDLEAF, env=env, status=1).err


def test_the_engine_does_not_count_as_compiled_for_other_cpu_features(run):
    facade.prepare()
    ask = ["-c", "from tdleaf.engine import facade; print(facade.is_compiled())"]
    answers = [run(*ask, command=[sys.executable], env={"NUMBA_ENABLE_AVX": avx}).out.strip() for avx in "10"]
    assert answers == ["True", "False"]


def test_a_cut_file_in_the_cache_is_compiled_anew_and_old_folders_go(run, tmp_path):
    facade.prepare()
    copy = shutil.copytree(cache_folder(), tmp_path / cache_folder().name)
    damaged = list(copy.rglob("*advance_root*"))
    for path in damaged:
        path.write_bytes(path.read_bytes()[:40])
    for name in ("0123456789abcdef", "not-ours"):
        (tmp_path / name).mkdir()
        os.utime(tmp_path / name, (0, 0))
    done = run(
        "match",
        "material",
        "random",
        "--games",
        2,
        "--nodes",
        50,
        "--json",
        command=TDLEAF,
        env={"TDLEAF_CACHE": str(tmp_path)},
    )
    assert damaged and done.json["wins"] == 2
    assert str(copy) in done.err
    assert {path.name for path in tmp_path.iterdir()} == {copy.name, "not-ours"}


def test_on_the_plainest_cpu_with_bounds_checked(run, start, tmp_path):
    """The signature is among these tests, so the fallbacks give the very same search."""
    env = {
        "NUMBA_BOUNDSCHECK": "1",
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "",
        "TDLEAF_CACHE": str(tmp_path),
    }
    cold = run("uci", command=TDLEAF, env=env, text="uci\nposition startpos\ngo movetime 1\n")
    assert "uciok" in cold.out
    assert cold.out.split()[-2] == "bestmove"  # a move, with nothing compiled yet
    assert "info depth 2 score cp" in cold.out
    assert "Compiling" in run("match", "material", "random", "--games", 2, "--nodes", 100, command=TDLEAF, env=env).err
    tests = [ROOT / "tests" / "engine" / f"test_{name}.py" for name in ("search", "networks", "rules_of_chess")]
    tests.append(ROOT / "tests" / "test_value_model.py")  # for the kernels of training
    tests.append(ROOT / "tests" / "agents" / "test_transcripts.py")  # for those that strangers' bytes reach
    chosen = "fuzzed or legal_just or signature or leaf or perft or mates or incremental or numpy or threads or traces"
    done = start(
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "-k",
        chosen,
        *tests,
        command=[sys.executable],
        env=env,
        cwd=ROOT,
    )
    assert done.popen.wait() == 0, done.out
