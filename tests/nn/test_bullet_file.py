"""`export` to and `import` from bullet's layout. The manual's own lines of arithmetic are the oracle."""

import re
import struct

import chess
import numpy as np
import pytest
from support import INPUTS, ROOT, SMALL, outside_data, random_boards, random_weights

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


def by_bullets_first_example(board, data, hidden):
    """In centipawns, with the integer steps that a beginner's engine takes. It shares no code with the manual's."""
    numbers = struct.unpack_from(f"<{771 * hidden + 1}h", data)
    biases, outputs = numbers[768 * hidden : 769 * hidden], numbers[769 * hidden :]
    total = 0
    for half, side in enumerate([board.turn, not board.turn]):
        accumulator = list(biases)
        for square, piece in board.piece_map().items():
            feature = 384 * (piece.color != side) + 64 * (piece.piece_type - 1) + (square if side else square ^ 56)
            for unit in range(hidden):
                accumulator[unit] += numbers[feature * hidden + unit]
        total += sum(min(max(accumulator[unit], 0), 255) ** 2 * outputs[half * hidden + unit] for unit in range(hidden))
    return int((int(total / 255) + outputs[2 * hidden]) * 200 / (255 * 64))


def import_flags(hidden, buckets, layout):
    return ["--hidden", hidden, "--buckets", buckets, "--king_layout", ",".join(map(str, layout))]


@pytest.mark.parametrize("buckets", [1, 3, 8])
def test_an_export_scores_as_the_engine_does_and_comes_back_the_same(run, tmp_path, buckets):
    weights = random_weights(20, buckets, architecture="nnue")
    (tmp_path / "a.safetensors").write_bytes(encode_weights(weights))
    run("export", "a.safetensors", "a.nnue")
    assert_same_scores(weights, tmp_path / "a.nnue", 20, buckets, weights.shape.king_layout)
    flags = import_flags(20, buckets, weights.shape.king_layout)
    run("import", "a.nnue", "b.safetensors", *flags, "--output_order", "bucket")  # random weights do not show it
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
    flags = [*import_flags(16, 8, usual_king_layout(5)), "--output_order", "bucket", "--positions", 12_345]
    assert "12,345 positions" in run("import", "theirs.nnue", "b.safetensors", *flags).err
    run(
        "train", "f", "--init_from", "b.safetensors", *SMALL, "--positions", 8000, "--testers", 0, "--buffer_size", 2000
    )
    run("train", "g", "--init_from", "f", "--workers", 1, "--positions", 100, "--testers", 0)
    assert "trained outside tdleaf: theirs.nnue" in (tmp_path / "log" / "g" / "report.html").read_text()
    run("export", "g", "g.safetensors")
    assert "theirs.nnue" in tdleaf.load(tmp_path / "g.safetensors")._spec.weights.imported_from


def test_a_nomirror_network_is_distilled_trained_and_exported_for_bullets_first_example(run, tmp_path):
    distilled = run("distil", "default", "a.safetensors", "--hidden", 32, "--nomirror", "--minutes", 0.1, "--games", 4)
    assert re.search(r"Against default at 2,?000 nodes, 4 games", distilled.out)
    run("train", "r", "--init_from", "a.safetensors", "--workers", 1, "--positions", 8000, "--testers", 0)
    said = run("export", "r@latest", "a.nnue").err
    assert all(
        part in said for part in ("not mirrored", "32 SCReLU units", "1 bucket", "QA 255 and QB 64", "SCALE of 200")
    )

    weights, data = tdleaf.load(f"{tmp_path}/log/r@latest")._spec.weights, (tmp_path / "a.nnue").read_bytes()
    engine, boards = Engine(weights, new_table(1), PLAY), random_boards(40)
    theirs = [by_bullets_first_example(board, data, 32) for board in boards]
    assert [engine.set_position(pack(board)) or engine.evaluate() for board in boards] == pytest.approx(theirs, abs=2)
    assert [200 * manuals_evaluate()(board, data, 32, mirror=False) for board in boards] == pytest.approx(theirs, abs=2)
    assert np.corrcoef(np.tanh(np.divide(theirs, 400)), tdleaf.load().evaluate_many(boards))[0, 1] > 0.7
    assert "not mirrored" in run("import", "a.nnue", "b.safetensors", "--hidden", 32).err


@pytest.mark.parametrize(
    ("name", "flags", "suite"),
    [
        ("unmirrored", ["--nomirror"], "unmirrored"),
        ("by-unit", ["--buckets", 8], "free-pieces"),
        ("unpadded", [], "free-pieces"),
    ],
)
def test_each_dialect_plays_as_its_file_means(run, name, flags, suite):
    run("import", INPUTS / f"{name}.nnue", "a.safetensors", "--hidden", 16, *flags)
    assert run("suite", "a.safetensors", INPUTS / f"{suite}.epd", "--depth", 1, "--json").json["points"] == 3


def test_the_import_says_how_it_has_read_the_scales(run):
    words = ["import", INPUTS / "scale-181.nnue", "a.safetensors", "--hidden", 16, "--force"]
    assert re.search(r"QA 255 .*queen 1\.61.*guessed", run(*words).err, re.DOTALL)
    assert re.search(r"QA 181 .*queen 3\.20", run(*words, "--scales", "181,64").err, re.DOTALL)


def overflowing(numbers):
    numbers[: 768 * 16 : 16] = 2000


def cut_to_zeros(numbers):
    numbers[5000:] = 0


@pytest.mark.parametrize(
    ("name", "edit", "flags", "complaint"),
    [
        ("unmirrored", len, [], "Give --nomirror"),
        ("by-unit", len, ["--buckets", 8, "--output_order", "bucket"], "cannot tell a queen from a pawn"),
        ("unpadded", overflowing, [], "overflow"),
        ("unpadded", cut_to_zeros, [], "cannot tell a queen from a pawn"),
    ],
)
def test_a_file_that_would_be_misread_is_refused(run, tmp_path, name, edit, flags, complaint):
    edit(numbers := np.fromfile(INPUTS / f"{name}.nnue", "<i2"))
    numbers.tofile(tmp_path / "a.nnue")
    assert complaint in run("import", "a.nnue", "a.safetensors", "--hidden", 16, *flags, status=2).err
    assert not (tmp_path / "a.safetensors").exists()


@pytest.mark.parametrize("dialect", ["by unit", "plain"])
def test_another_engines_network_in_another_dialect_needs_no_flag(run, tmp_path, dialect):
    original = outside_data("leorik") / "384x1.nnue"
    numbers = np.fromfile(original, "<i2")
    if dialect == "by unit":
        outputs = numbers[769 * 384 : 785 * 384]
        outputs[:] = outputs.reshape(8, -1).T.ravel()
    else:  # as if the king had been trained on all files
        own_king = numbers[5 * 64 * 384 : 6 * 64 * 384].reshape(8, 8, 384)
        own_king[:, 4:] = own_king[:, 3::-1]
    numbers.tofile(tmp_path / "a.nnue")
    said = run("import", "a.nnue", "a.safetensors", "--hidden", 384, "--buckets", 8).err
    assert ("--output_order unit --mirror" if dialect == "by unit" else "--output_order bucket --nomirror") in said


def test_a_fork_begins_with_exactly_its_parents_values_however_large_they_are(run, tmp_path):
    numbers = np.fromfile(INPUTS / "unpadded.nnue", "<i2")
    numbers[(4 * 64 + chess.D4) * 16 + 15] = -6 * 255
    numbers.tofile(tmp_path / "a.nnue")
    run("import", "a.nnue", "a.safetensors", "--hidden", 16, "--mirror")
    run("train", "f", "--init_from", "a.safetensors", "--workers", 1, "--positions", 1, "--testers", 0)
    run("export", "f@0", "b.nnue")
    parent, fork = (
        tdleaf.load(player, runs_dir=tmp_path / "log").weights for player in (tmp_path / "a.safetensors", "f@0")
    )
    assert parent["input"].min() == -6
    assert all(fork[name] == pytest.approx(parent[name], abs=1e-5) for name in parent)


def test_each_number_of_king_buckets_has_a_layout_that_uses_them_all():
    assert all(set(usual_king_layout(count)) == set(range(count)) for count in range(1, 33))
