"""`export` to and `import` from bullet's layout. The manual's own lines of arithmetic are the oracle."""

import re

import pytest
from support import ROOT, SMALL, outside_data, random_boards, random_weights

import tdleaf
from tdleaf.engine.facade import Engine
from tdleaf.engine.memory import new_table
from tdleaf.engine.search_params import PLAY
from tdleaf.envs.chess.codec import pack
from tdleaf.nn.architectures.nnue import usual_king_layout
from tdleaf.nn.weights_file import decode_weights, encode_weights

LEORIK_LAYOUT = [0, 0, 1, 2, 3, 3, 4, 4] + [5] * 24


def manuals_evaluate():
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs" / "nnue.md").read_text(), re.DOTALL)[1], names)
    return names["evaluate"]


def assert_same_scores(weights, file, hidden, buckets, layout):
    engine, evaluate = Engine(weights, new_table(1), PLAY), manuals_evaluate()
    for board in random_boards(60):
        engine.set_position(pack(board))
        assert engine.evaluate() == pytest.approx(
            200 * evaluate(board, file.read_bytes(), hidden, buckets, layout), abs=1
        )


def import_flags(hidden, buckets, layout):
    return ["--hidden", hidden, "--buckets", buckets, "--king_layout", ",".join(map(str, layout))]


@pytest.mark.parametrize("buckets", [1, 3, 8])
def test_an_export_scores_as_the_engine_does_and_comes_back_the_same(run, tmp_path, buckets):
    weights = random_weights(20, buckets, architecture="nnue")
    (tmp_path / "a.safetensors").write_bytes(encode_weights(weights))
    run("export", "a.safetensors", "a.nnue")
    assert_same_scores(weights, tmp_path / "a.nnue", 20, buckets, weights.shape.king_layout)
    run("import", "a.nnue", "b.safetensors", *import_flags(20, buckets, weights.shape.king_layout))
    run("export", "b.safetensors", "b.nnue")
    assert (tmp_path / "a.nnue").read_bytes() == (tmp_path / "b.nnue").read_bytes()


@pytest.mark.parametrize(("name", "layout"), [("384x1", [0] * 32), ("384x6", LEORIK_LAYOUT)])
def test_another_engines_networks(run, tmp_path, name, layout):
    file = outside_data("leorik") / f"{name}.nnue"
    run("import", file, "a.safetensors", *import_flags(384, 8, layout))
    assert_same_scores(decode_weights((tmp_path / "a.safetensors").read_bytes(), ""), file, 384, 8, layout)
    run("export", "a.safetensors", "a.nnue")
    assert (tmp_path / "a.nnue").read_bytes() == file.read_bytes()
    assert run("match", "a.safetensors", "material", "--games", 10, "--nodes", 500, "--json").json["wins"] >= 9


def test_a_wrong_shape_is_told_the_right_one_and_a_fork_says_where_it_came_from(run, tmp_path):
    (tmp_path / "a.safetensors").write_bytes(encode_weights(random_weights(16, 8, architecture="nnue")))
    run("export", "a.safetensors", "theirs.nnue")
    wrong = run("import", "theirs.nnue", "b.safetensors", "--hidden", 32, status=2)
    assert "--hidden 16 --buckets 8 with a --king_layout of 5 buckets" in wrong.err
    run("import", "theirs.nnue", "b.safetensors", *import_flags(16, 8, usual_king_layout(5)))
    run(
        "train", "f", "--init_from", "b.safetensors", *SMALL, "--positions", 8000, "--testers", 0, "--buffer_size", 2000
    )
    run("train", "g", "--init_from", "f", "--workers", 1, "--positions", 100, "--testers", 0)
    assert "trained outside tdleaf: theirs.nnue" in (tmp_path / "log" / "g" / "report.html").read_text()
    run("export", "g", "g.safetensors")
    assert "theirs.nnue" in tdleaf.load(tmp_path / "g.safetensors")._spec.weights.imported_from


def test_each_number_of_king_buckets_has_a_layout_that_uses_them_all():
    assert all(set(usual_king_layout(count)) == set(range(count)) for count in range(1, 33))
