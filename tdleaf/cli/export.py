"""`export` and `import`."""

import dataclasses
import logging
import re
from pathlib import Path

import chess

from tdleaf.cli.common import check_replaceable, output_path
from tdleaf.cli.flags import Call
from tdleaf.engine.constants import FEATURES, MAX_PIECES
from tdleaf.errors import InputError
from tdleaf.nn.architecture import CENTIPAWNS_PER_LOGIT
from tdleaf.nn.architectures.nnue import NnueShape, parse_king_layout
from tdleaf.nn.bullet_file import Dialect, encode_bullet
from tdleaf.nn.onnx_export import onnx_bytes
from tdleaf.nn.weights_file import encode_weights
from tdleaf.runs.forks import positions_of
from tdleaf.runs.players import find_player, read_network_file
from tdleaf.search.importing import read_network
from tdleaf.system.console import counted, print_lines
from tdleaf.system.files import write_whole

_log = logging.getLogger(__name__)


def _write(path: Path, data: bytes, call: Call) -> None:
    check_replaceable(path, call, data)
    write_whole(path, data)
    print_lines([str(path)])


def _describe(shape: NnueShape, dialect: Dialect) -> None:
    """All that an engine needs to read the file, and the flags with which `import` reads it."""
    flags = f"--hidden {shape.hidden} --buckets {shape.buckets}"
    inputs = "mirrored, so that each side's king is on files a to d" if dialect.mirror else "not mirrored"
    if shape.king_buckets > 1:
        flags += f" --king_layout {shape.settings()['king_layout']}"
        inputs += f", in {shape.king_buckets} king buckets"
    outputs = counted(shape.buckets, "bucket")
    if shape.buckets > 1:
        outputs += f", chosen by (pieces - 2) / {-(-MAX_PIECES // shape.buckets)}; grouped by {dialect.output_order}"
        flags += f" --output_order {dialect.output_order}"
    _log.info("Inputs:  768, %s", inputs)
    _log.info("Hidden:  %d SCReLU units for each side", shape.hidden)
    _log.info("Output:  %s", outputs)
    _log.info(
        "Scales:  QA %d and QB %d. A SCALE of %d gives tdleaf's centipawns", *dialect.scales, CENTIPAWNS_PER_LOGIT
    )
    _log.info("Flags:   %s --%smirror --scales %d,%d", flags, "" if dialect.mirror else "no", *dialect.scales)


def run(call: Call) -> None:
    name, *file = call.arguments
    usual = re.sub(r"[^\w.-]", "-", Path(name).name.removesuffix(".safetensors")) + ".safetensors"
    encoders = {".safetensors": encode_weights, ".onnx": onnx_bytes, ".nnue": lambda own: encode_bullet(own, name)}
    path = output_path(file[0] if file else usual, *encoders)
    weights = find_player(name, call["runs_dir"], call["game"]).network("export")
    _write(path, encoders[path.suffix.lower()](weights), call)
    if path.suffix.lower() == ".nnue" and isinstance(weights.shape, NnueShape):
        _describe(weights.shape, Dialect(weights.shape.mirror))


def _scales(text: str) -> tuple[int, int]:
    if not (numbers := re.fullmatch(r"\s*([1-9]\d{0,4})\s*,\s*([1-9]\d{0,4})\s*", text)):
        raise InputError(f"--scales takes bullet's QA and QB, such as 255,64 or 181,64; not {text!r}.")
    return int(numbers[1]), int(numbers[2])


def run_import(call: Call) -> None:
    source, path = call.arguments[0], output_path(call.arguments[1], ".safetensors")
    if not call["hidden"]:
        raise InputError("A .nnue file does not say its shape. Give --hidden N, and --buckets N if it has several.")
    if call["output_order"] not in (None, "bucket", "unit"):
        raise InputError(f"--output_order is bucket or unit, not {call['output_order']!r}.")
    layout = parse_king_layout(call["king_layout"]) if "king_layout" in call.given else NnueShape.king_layout
    shape = NnueShape(FEATURES, MAX_PIECES, call["hidden"], call["buckets"], layout)
    dialect = {"mirror": call["mirror"], "order": call["output_order"], "scales": _scales(call["scales"])}
    reading = read_network(read_network_file(source), shape, Path(source).name, **dialect)
    weights = dataclasses.replace(reading.weights, positions=call["positions"])
    _write(path, encode_weights(weights), call)

    _describe(shape, reading.dialect)
    pieces = zip(chess.PIECE_NAMES[1:], reading.piece_logits, strict=False)
    _log.info("Pieces:  %s, in logits", ", ".join(f"{name} {logits:.2f}" for name, logits in pieces))
    guessed = "" if "positions" in call.given else ", as guessed from its width. To change that, give --positions"
    _log.info("Age:     a fork's schedules go on from %s positions%s", f"{positions_of(weights):,}", guessed)
