"""`play`."""

import contextlib
import secrets
from typing import Any

import chess

from tdleaf.agents.game_kinds import kind_of
from tdleaf.cli.common import limit_of, start_of
from tdleaf.cli.flags import Call
from tdleaf.cli.terminal_game import TerminalGame
from tdleaf.config.settings import DEFAULT_GAME
from tdleaf.envs.chess.pgn_writer import pgn_text
from tdleaf.envs.game import Game, load_game
from tdleaf.matches.match import check_player
from tdleaf.matches.players import PlayerSpec
from tdleaf.runs.players import find_player
from tdleaf.search.chess_search import ChessSearcher
from tdleaf.search.levels import FULL_STRENGTH, LevelSearcher
from tdleaf.search.searcher import Limit, Searcher
from tdleaf.system.appending import appending
from tdleaf.system.console import print_lines
from tdleaf.system.processes import interrupt_on_stop_signals


def _start(call: Call, game: Game, player: PlayerSpec) -> Any:
    if call["chess960"] or "level" in call.given:
        player.kind.require_chess("--chess960" if call["chess960"] else "--level")
    if call["chess960"] and "fen" not in call.given:
        return chess.Board.from_chess960_pos(secrets.randbelow(960))
    return start_of(call, game)


def _opponent(player: PlayerSpec, level: int) -> Searcher:
    if level == FULL_STRENGTH:
        return player.searcher()
    return LevelSearcher(ChessSearcher(player.network("play at a --level with")), level)


def _adviser(player: PlayerSpec) -> Searcher:
    if player.weights or player.command:
        return player.searcher()
    return find_player(player.kind.adviser, "", player.game).searcher()


def run(call: Call) -> None:
    usual = kind_of(call["game"] or DEFAULT_GAME).adviser
    player = find_player(call.arguments[0] if call.arguments else usual, call["runs_dir"], call["game"])
    game, limit = load_game(player.game), limit_of(call, Limit(movetime_ms=1000))
    start, person = _start(call, game, player), 1 if call["second"] else 0
    check_player(player, limit, getattr(start, "chess960", False))
    interrupt_on_stop_signals()
    with contextlib.ExitStack() as stack:
        opponent = stack.enter_context(contextlib.closing(_opponent(player, call["level"])))
        adviser = stack.enter_context(contextlib.closing(_adviser(player)))
        pgn = stack.enter_context(appending(call["pgn"])) if isinstance(start, chess.Board) else None
        opponent.new_game(secrets.randbits(32))
        sitting = TerminalGame(game, start, person=person, opponent=opponent, adviser=adviser, limit=limit)
        sitting.shows_score = bool(call["score"])
        try:
            sitting.play()
        finally:
            if pgn and len(sitting.states) > 1:
                name = player.name if call["level"] == FULL_STRENGTH else f"{player.name}, level {call['level']}"
                white, black = (name, "You") if call["second"] else ("You", name)
                tags = {"Event": "tdleaf play", "White": white, "Black": black}
                pgn(pgn_text(sitting.states[-1], sitting.result, tags))
                print_lines([f"The game is saved in {call['pgn']}."])
