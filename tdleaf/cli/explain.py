"""`explain`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import chess

from tdleaf.agents.schedule import for_new_run, scheduled
from tdleaf.cli.board_picture import board_picture
from tdleaf.cli.common import start_of
from tdleaf.cli.flags import Call
from tdleaf.cluster.ps.environment import load_tensorflow
from tdleaf.config.settings import Config
from tdleaf.envs.chess.notation import move_text
from tdleaf.envs.game import Game, load_game
from tdleaf.runs.players import find_player
from tdleaf.system.console import print_lines

if TYPE_CHECKING:
    from tdleaf.agents.explain import Step

_LABEL_WIDTH = 21
_ROUNDING = 0.002


def _follow(game: Game, state: Any, moves: Sequence[Any]) -> tuple[str, str]:
    """A line as text, and the state at its end."""
    words = []
    for move in moves:
        words.append(move_text(state, move))
        state = game.play(state, move)
    leaf = state.fen() if isinstance(state, chess.Board) else str(state)
    return " ".join(words), leaf.replace("\n", "\n  " + " " * _LABEL_WIDTH)


def _ply_lines(game: Game, state: Any, number: int, step: "Step") -> list[str]:
    variation, leaf = _follow(game, state, step.pv)
    after = "none: the line ends the game, so the network had no say"
    if step.before is not None and step.after is not None:
        after = f"{step.after:+.4f} (the unrounded network gave {step.before:+.4f} before)"
    rows = {
        "principal variation": variation,
        "leaf": leaf,
        "value": f"{step.value:+.4f}",
        "TD error": f"{step.td_error:+.4f}",
        "λ-return": f"{step.lambda_return:+.4f}",
        "value after update": after,
    }
    heading = f"Ply {number}: {move_text(state, step.pv[0])}"
    return ["", heading, *(f"  {name:<{_LABEL_WIDTH}}{text}" for name, text in rows.items())]


def _summary_lines(steps: Sequence["Step"]) -> list[str]:
    errors = {
        number: (step.before - step.lambda_return, step.after - step.lambda_return)
        for number, step in enumerate(steps, 1)
        if step.before is not None and step.after is not None
    }
    total_before = sum(before**2 for before, _ in errors.values())
    total_after = sum(after**2 for _, after in errors.values())
    lines = ["", f"Total squared error against the λ-returns: {total_before:.6f} before, {total_after:.6f} after."]
    if worse := [str(number) for number, (before, after) in errors.items() if abs(after) > abs(before) + _ROUNDING]:
        lines += [
            f"The value moves away from its target at ply {', '.join(worse)}. All leaves share the same weights, so",
            "similar positions move together, and the update goes the way that lowers the total.",
        ]
    return lines


def run(call: Call) -> None:
    player = find_player(call.arguments[0], call["runs_dir"], call["game"])
    game, weights = load_game(player.game), player.network("explain")
    state = start_of(call, game)
    given = Config(game=player.game, depth=call["depth"], max_plies=call["plies"], td_lambda=call["td_lambda"])
    config = scheduled(for_new_run(given), positions=0)
    load_tensorflow()
    from tdleaf.agents.explain import explain

    steps, side = explain(weights, state, config), player.kind.side_names[0]
    lines = [
        f"TD-Leaf learns from one short game, with λ = {config.td_lambda}. Values run from -1 to 1, for {side}.",
        "TD error = the next ply's value - this one's. λ-return = value + this TD error + λ × the next + λ² × ...",
        "The last ply looks ahead to the result, or to its own value if the game goes on.",
        "The update is repeated on this game until its effect can be seen.",
        "",
        board_picture(state, flipped=False, coloured=False).plain if isinstance(state, chess.Board) else str(state),
    ]
    for number, step in enumerate(steps, 1):
        lines += _ply_lines(game, state, number, step)
        state = game.play(state, step.pv[0])
    print_lines(lines + _summary_lines(steps))
