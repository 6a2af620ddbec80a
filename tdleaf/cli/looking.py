"""`report`, `explain` and `export`: ways to look at what was learned."""

import re
from pathlib import Path
from typing import Any

import chess

from tdleaf.cli.common import start_of
from tdleaf.cli.flags import Call
from tdleaf.cluster.ps.environment import load_tensorflow
from tdleaf.config.settings import Config
from tdleaf.envs.chess.notation import move_text
from tdleaf.envs.game import Game, load_game
from tdleaf.errors import InputError
from tdleaf.evaluation.players import find_player
from tdleaf.nn.onnx_export import onnx_bytes
from tdleaf.runs.files import write_whole
from tdleaf.runs.folder import RunFolder, is_remote
from tdleaf.system.console import print_lines


def _output(text: str) -> Path:
    if is_remote(text) or (path := Path(text).expanduser()).is_dir():
        raise InputError(f"{text!r} cannot be written. Give the path of a file on this machine.")
    return path


def report(call: Call) -> None:
    from tdleaf.report.page import REPORT_FILE, write_report

    runs = [RunFolder.find(name, call["runs_dir"]) for name in dict.fromkeys(call.arguments)]
    beside = len(runs) == 1 and not is_remote(runs[0].place)
    path = _output(call["output"] or (f"{runs[0].place}/{REPORT_FILE}" if beside else REPORT_FILE))
    write_report(runs, path, call["game"])
    print_lines([str(path)])


def export(call: Call) -> None:
    name, *file = call.arguments
    weights = find_player(name, call["runs_dir"], call["game"]).network("export")
    path = _output(
        file[0] if file else re.sub(r"[^\w.-]", "-", Path(name).name.removesuffix(".safetensors")) + ".safetensors"
    )
    if path.suffix.lower() not in (".safetensors", ".onnx"):
        raise InputError(f"{path} does not say which format to write. End it in .safetensors or .onnx.")
    write_whole(path, onnx_bytes(weights) if path.suffix.lower() == ".onnx" else weights.to_bytes())
    print_lines([str(path)])


def _follow(game: Game, state: Any, moves: tuple[Any, ...]) -> tuple[str, str]:
    """A line as text, and the state at its end."""
    words = []
    for move in moves:
        words.append(move_text(state, move))
        state = game.play(state, move)
    return " ".join(words), state.fen() if isinstance(state, chess.Board) else str(state).replace("\n", "\n" + " " * 23)


def explain(call: Call) -> None:
    player = find_player(call.arguments[0], call["runs_dir"], call["game"])
    game, weights = load_game(player.game), player.network("explain")
    state = start_of(call, game)
    config = Config(game=player.game, depth=call["depth"], max_plies=call["plies"], td_lambda=call["td_lambda"])
    load_tensorflow()
    from tdleaf.agents.explain import explain as explained

    side = "White" if player.game == "chess" else "the first player"
    lines = [
        f"One TD-Leaf update with λ = {config.td_lambda}. Values run from -1 to 1, for {side}.",
        "TD error = the next ply's value - this one's. λ-return = value + this TD error + λ × the next + λ² × ...",
        "The last ply looks ahead to the result, or to its own value if the game goes on.",
    ]
    for number, step in enumerate(explained(weights, state, config), 1):
        pv, leaf = _follow(game, state, step.pv)
        after = "none: the line ends the game, so the network had no say"
        if step.before is not None and step.after is not None:
            after = f"{step.after:+.4f} (the unrounded network gave {step.before:+.4f} before)"
        rows = {
            "principal variation": pv,
            "leaf": leaf,
            "value": f"{step.value:+.4f}",
            "TD error": f"{step.td_error:+.4f}",
        }
        rows |= {"λ-return": f"{step.lambda_return:+.4f}", "value after update": after}
        lines += [
            "",
            f"Ply {number}: {move_text(state, step.pv[0])}",
            *(f"  {name:<21}{text}" for name, text in rows.items()),
        ]
        state = game.play(state, step.pv[0])
    print_lines(lines)
