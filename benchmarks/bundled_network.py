"""Trains a network to bundle, from nothing, and writes it in 16 bits. A finished stage is not repeated.

1. A network with patterns learns by self-play, because it needs far fewer games than a plain one while it is young.
2. A plain NNUE is distilled from that network.
3. The plain NNUE goes on by self-play. It follows its default schedule, from its teacher's place in that schedule.
"""

import dataclasses
import subprocess
from pathlib import Path

import numpy as np
from common import TDLEAF, parser, trained

from tdleaf.nn.weights_file import encode_weights
from tdleaf.runs.players import find_player
from tdleaf.system.processes import usable_cores

PATTERN_POSITIONS, DISTIL_CORE_MINUTES, PLAIN_POSITIONS = 241_000_000, 10, 472_000_000
AVERAGE_UPDATES = 2500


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
        settings = "--positions", PLAIN_POSITIONS, "--average_updates", AVERAGE_UPDATES, "--testers", 0
        player = trained(runs_dir, "plain", "--init_from", student, *settings)

    weights = find_player(player, runs_dir).network("bundle")
    halves = {name: tensor.astype(np.float16) for name, tensor in weights.tensors.items()}
    options.output.write_bytes(encode_weights(dataclasses.replace(weights, tensors=halves, source="")))


if __name__ == "__main__":
    main()
