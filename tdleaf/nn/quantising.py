"""Turns float weights into the engine's integers."""

from collections.abc import Mapping

import numpy as np

from tdleaf.engine import constants as c
from tdleaf.engine.memory import Array
from tdleaf.engine.quantised import Quantised
from tdleaf.nn.architecture import CENTIPAWNS_PER_LOGIT, Shape

FINE_PER_LOGIT = CENTIPAWNS_PER_LOGIT << c.LINEAR_SHIFT
MAX_LOGITS = 1e3


def quantised_outputs(weights: Array, least_step: float = 1e-3 / 127) -> tuple[Array, int]:
    """Output weights that fit 8 bits, and the fixed-point factor that turns their sum into 1/256 centipawn."""
    step = max(float(np.abs(weights).max()) / 127, least_step)
    return np.rint(weights / step), round(min(step, 1) * FINE_PER_LOGIT / c.ACTIVATION_ONE**2 * 2**c.OUTPUT_SHIFT)


def hidden_layer(
    kernel: int, shape: Shape, weights: Mapping[str, Array], limit: float, least_step: float = 1e-3 / 127
) -> Quantised:
    """The part that every architecture has. Input weights are clipped to ±`limit`."""
    network = Quantised(
        kernel, np.clip(weights["input"], -limit, limit), np.clip(weights["hidden_bias"], -limit, limit)
    )
    biases = np.clip(weights["output_bias"], -MAX_LOGITS, MAX_LOGITS) * FINE_PER_LOGIT
    network.set_output(
        *quantised_outputs(weights["output"], least_step), biases, shape.bucket(np.arange(c.MAX_PIECES + 1))
    )
    return network
