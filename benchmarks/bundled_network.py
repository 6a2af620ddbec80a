"""Trains a network to bundle, from nothing, and writes it in 16 bits. A finished stage is not repeated.

1. A network with patterns learns by self-play, because it needs far fewer games than a plain one while it is young.
2. A plain NNUE is distilled from that network.
3. The plain NNUE goes on by self-play, with cheap searches.
4. It goes on with deeper searches and a longer horizon.
5. It ends at a lower learning rate, which leaves less noise in the weights.
"""

import dataclasses
import subprocess
from pathlib import Path

import numpy as np
from common import TDLEAF, parser, trained

from tdleaf.nn.weights_file import encode_weights
from tdleaf.runs.players import find_player
from tdleaf.system.processes import usable_cores

PATTERN_POSITIONS, DISTIL_CORE_MINUTES = 241_000_000, 10
PLAIN_STAGES = {
    "cheap": ("--positions", 120_000_000, "--nodes", 70, "--td_lambda", 0.7, "--samples_per_position", 3),
    "deep": ("--positions", 62_000_000, "--nodes", 300, "--td_lambda", 0.85, "--samples_per_position", 6),
    "settling": (
        *("--positions", 43_000_000, "--td_lambda", 0.9, "--samples_per_position", 4),
        *("--learning_rate", 3e-4, "--weight_decay", 0.1, "--average_updates", 2500),
    ),
}


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("output", type=Path, help="tdleaf/nn/default.safetensors, to bundle the network")
    flags.add_argument("--player", help="write this network, and train none")
    options = flags.parse_args()
    runs_dir, player = options.runs_dir, options.player
    if not player:
        shape = "--architecture", "attack-states", "--hidden", 256
        teacher = trained(runs_dir, "patterns", *shape, "--positions", PATTERN_POSITIONS, "--testers", 0)
        if not (student := Path(runs_dir, "student.safetensors")).exists():
            minutes = str(DISTIL_CORE_MINUTES / min(usable_cores(), 8))
            subprocess.run([*TDLEAF, "distil", teacher, student, "--hidden", "512", "--minutes", minutes], check=True)
        player = str(student)
        for name, settings in PLAIN_STAGES.items():
            player = trained(runs_dir, name, "--init_from", player, *settings, "--testers", 0)

    weights = find_player(player, runs_dir).network("bundle")
    halves = {name: tensor.astype(np.float16) for name, tensor in weights.tensors.items()}
    options.output.write_bytes(encode_weights(dataclasses.replace(weights, tensors=halves, source="")))


if __name__ == "__main__":
    main()
