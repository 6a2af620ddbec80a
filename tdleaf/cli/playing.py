"""`play`."""

import contextlib
import secrets

from tdleaf.cli.common import limit_of, start_of
from tdleaf.cli.flags import Call
from tdleaf.cli.terminal_game import TerminalGame
from tdleaf.envs.chess.notation import open_pgn, pgn_text
from tdleaf.envs.game import load_game, sign
from tdleaf.evaluation.players import find_player
from tdleaf.search.searcher import Limit
from tdleaf.system.console import print_lines


def play(call: Call) -> None:
    name = (call.arguments or ["default" if call["game"] in (None, "chess") else "material"])[0]
    player, limit = find_player(name, call["runs_dir"], call["game"]), limit_of(call, Limit(movetime_ms=1000))
    game, person, is_chess = load_game(player.game), int(bool(call["second"])), player.game == "chess"
    start = start_of(call, game)
    adviser = find_player("default" if is_chess else "material", "", player.game) if name == "random" else player
    with contextlib.ExitStack() as stack:
        pgn = stack.enter_context(open_pgn(call["pgn"])) if is_chess else None
        searchers = [stack.enter_context(contextlib.closing(each.searcher())) for each in (player, adviser)]
        searchers[0].new_game(secrets.randbits(32))
        sitting = TerminalGame(game, start, person, searchers[0], searchers[1], limit)
        try:
            sitting.play()
        finally:
            if pgn and len(sitting.states) > 1:
                white, black = ["You", player.name][:: sign(person)]
                pgn.write(
                    pgn_text(
                        sitting.states[-1], sitting.result, {"Event": "tdleaf play", "White": white, "Black": black}
                    )
                )
                print_lines([f"The game is saved in {call['pgn']}."])
