import chess
import numpy as np
import onnxruntime
import pytest
import safetensors.numpy
from support import ARCHITECTURES, FIXTURES, random_boards, random_weights

import tdleaf
from tdleaf.agents.networks import parameters_of
from tdleaf.agents.schedule import for_new_run
from tdleaf.config.settings import Config
from tdleaf.envs.chess.codec import pack_all
from tdleaf.errors import InputError
from tdleaf.matches.players import bundled
from tdleaf.nn.onnx_export import onnx_bytes
from tdleaf.nn.parameters import Parameters
from tdleaf.nn.training_state import cold_slots, flat_slots, named_slots
from tdleaf.nn.weights_file import decode_weights, encode_weights


def values(weights):
    return weights.values(weights.chess_inputs(pack_all(random_boards(30))))


@pytest.mark.parametrize(
    ("name", "value"),
    [("weights-1", 0.845199), ("weights-1-attack-states", 0.843896), ("weights-2", 0.864671), ("weights-3", 0.85105)],
)
def test_each_format_opens(name, value):
    player = tdleaf.load(FIXTURES / f"{name}.safetensors")
    assert player.evaluate(chess.Board("4k3/8/8/8/8/8/3PP3/4K1N1 w - - 0 1")) == pytest.approx(value, abs=1e-5)


def test_reference_is_frozen():
    assert float(bundled("reference").weights.tensors["input"].sum(dtype=float)) == pytest.approx(-6426.186, abs=1e-3)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_file_and_an_onnx_model_have_the_networks_values(architecture):
    weights = random_weights(architecture=architecture)
    assert values(decode_weights(encode_weights(weights), "file")) == pytest.approx(values(weights), abs=1e-6)
    features = weights.dense_inputs(weights.chess_inputs(pack_all(random_boards(30))))
    exported, _ = onnxruntime.InferenceSession(onnx_bytes(weights)).run(None, {"features": features})
    assert exported == pytest.approx(values(weights), abs=1e-4)


def test_a_newer_format_is_refused_by_name():
    with pytest.raises(InputError, match="weight format 4"):
        decode_weights(safetensors.numpy.save(random_weights().tensors, {"format_version": "4"}), "file")


@pytest.mark.parametrize("length", [0, 5, 100, -1])
def test_weights_that_are_cut_short_are_refused(length):
    with pytest.raises(InputError, match="damaged"):
        decode_weights(encode_weights(random_weights())[:length], "file")


@pytest.mark.parametrize(("old", "new"), [(0, 0), (0, 1), (1, 1), (2, 2)])
def test_fitting_and_widening_keep_the_values(old, new):
    weights = random_weights(16, 8, architecture=ARCHITECTURES[old])
    config = for_new_run(Config(**weights.shape.settings() | {"hidden": 40, "architecture": ARCHITECTURES[new]}))
    own = Parameters("chess", weights.architecture, weights.shape)
    slots = flat_slots(parameters_of(config), named_slots(own, cold_slots(own.fitted_to(weights.tensors))), 16, [0])
    wider = parameters_of(config).weights(slots["average"])
    assert values(wider) == pytest.approx(values(weights), abs=1e-4)
    assert np.std(wider.tensors["input"][:, 16:]) > 0  # else the new units would all learn the same


def test_the_same_weights_give_the_same_bytes():
    assert len({encode_weights(random_weights()) for _ in range(5)}) == 1
