"""Where a student begins. `tests/nn/test_bullet_file.py` runs the whole command."""

import numpy as np
import pytest
from support import random_boards

from tdleaf.agents.networks import initial_parameters, material_weights, parameters_of
from tdleaf.agents.schedule import for_new_run
from tdleaf.config.settings import Config
from tdleaf.envs.chess.codec import pack_all


def plain(**shape):
    return for_new_run(Config(architecture="nnue", **shape))


def student_of(teacher, **shape):
    from tdleaf.agents.distillation import parameters_from_teacher

    parameters = parameters_of(plain(**shape))
    return parameters.weights(parameters_from_teacher(teacher, parameters))


def logits_of(weights):
    return weights.logits(weights.chess_inputs(pack_all(random_boards(60))))


@pytest.mark.parametrize(("own_kings", "own_buckets"), [(4, 8), (1, 8), (1, 1)])
def test_a_narrower_student_keeps_the_units_that_count_in_each_of_its_buckets(tensorflow, own_kings, own_buckets):
    config = plain(hidden=24, king_buckets=own_kings, buckets=own_buckets)
    parameters = parameters_of(config)
    flat = initial_parameters(config, 0) + np.random.default_rng(1).normal(0, 0.02, parameters.size).astype("f4")
    teacher = parameters.weights(flat)
    teacher.tensors["output"].reshape(-1, 24)[:, ::3] = 0
    student = student_of(teacher, hidden=16, king_buckets=4, buckets=8)
    assert logits_of(student) == pytest.approx(logits_of(teacher), abs=1e-3)


def test_a_quiet_unit_of_its_own_kind_is_kept_before_loud_ones_that_others_predict(tensorflow):
    from tdleaf.agents.distillation import hardest_to_replace

    first, second, quiet = np.random.default_rng(0).normal(size=(3, 500))
    logits_by_unit = np.column_stack([first, -first, second, 2 * second, 0.1 * quiet, np.zeros(500)])
    kept = sorted(hardest_to_replace(logits_by_unit, 3))
    assert kept in ([0, 3, 4], [1, 3, 4])
    assert sorted(hardest_to_replace(logits_by_unit, 9)) == [0, 1, 2, 3, 4, 5]


def test_a_student_begins_with_its_teachers_linear_term(tensorflow):
    teacher = material_weights("chess")
    assert np.corrcoef(logits_of(student_of(teacher, hidden=32)), logits_of(teacher))[0, 1] > 0.9  # new units add noise
