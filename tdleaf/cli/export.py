"""`export` and `import`."""

import logging
import re
from pathlib import Path

from tdleaf.cli.common import output_path
from tdleaf.cli.flags import Call
from tdleaf.engine.constants import FEATURES, MAX_PIECES
from tdleaf.errors import InputError
from tdleaf.nn.architectures.nnue import NnueShape, parse_king_layout
from tdleaf.nn.bullet_file import decode_bullet, encode_bullet
from tdleaf.nn.onnx_export import onnx_bytes
from tdleaf.nn.weights_file import encode_weights
from tdleaf.runs.players import find_player, read_network_file
from tdleaf.system.console import print_lines
from tdleaf.system.files import write_whole

_log = logging.getLogger(__name__)


def _write(path: Path, data: bytes, call: Call) -> None:
    if path.exists() and not call["force"] and (path.stat().st_size != len(data) or path.read_bytes() != data):
        raise InputError(f"{path} exists already. Give another name, or --force to replace it.")
    write_whole(path, data)
    print_lines([str(path)])


def run(call: Call) -> None:
    name, *file = call.arguments
    usual = re.sub(r"[^\w.-]", "-", Path(name).name.removesuffix(".safetensors")) + ".safetensors"
    encoders = {".safetensors": encode_weights, ".onnx": onnx_bytes, ".nnue": lambda own: encode_bullet(own, name)}
    path = output_path(file[0] if file else usual, *encoders)
    weights = find_player(name, call["runs_dir"], call["game"]).network("export")
    _write(path, encoders[path.suffix.lower()](weights), call)
    if path.suffix.lower() == ".nnue":
        shape = weights.shape.settings()
        _log.info("Its shape is --hidden %(hidden)d --buckets %(buckets)d --king_layout %(king_layout)s", shape)


def run_import(call: Call) -> None:
    source, path = call.arguments[0], output_path(call.arguments[1], ".safetensors")
    if not call["hidden"]:
        raise InputError("A .nnue file does not say its shape. Give --hidden N, and --buckets N if it has several.")
    layout = {"king_layout": parse_king_layout(call["king_layout"])} if "king_layout" in call.given else {}
    shape = NnueShape(FEATURES, MAX_PIECES, call["hidden"], call["buckets"], **layout)
    _write(path, encode_weights(decode_bullet(read_network_file(source), shape, Path(source).name)), call)
