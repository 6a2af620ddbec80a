"""`export`."""

import re
from pathlib import Path

from tdleaf.cli.common import output_path
from tdleaf.cli.flags import Call
from tdleaf.nn.onnx_export import onnx_bytes
from tdleaf.nn.weights_file import encode_weights
from tdleaf.runs.players import find_player
from tdleaf.system.console import print_lines
from tdleaf.system.files import write_whole


def run(call: Call) -> None:
    name, *file = call.arguments
    usual = re.sub(r"[^\w.-]", "-", Path(name).name.removesuffix(".safetensors")) + ".safetensors"
    path = output_path(file[0] if file else usual, ".safetensors", ".onnx")
    weights = find_player(name, call["runs_dir"], call["game"]).network("export")
    write_whole(path, onnx_bytes(weights) if path.suffix.lower() == ".onnx" else encode_weights(weights))
    print_lines([str(path)])
