"""`play`: a person's game against a player, in the terminal."""

import contextlib
import importlib
import secrets
import sys
from typing import Any

import chess

from tdleaf.agents.game_kinds import kind_of
from tdleaf.cli.board_picture import board_picture
from tdleaf.cli.common import limit_of, start_of
from tdleaf.cli.flags import Call
from tdleaf.config.settings import DEFAULT_GAME
from tdleaf.envs.chess.game import ending
from tdleaf.envs.chess.notation import IllegalMove, move_text, parse_move
from tdleaf.envs.game import Game, load_game, sign
from tdleaf.errors import InputError
from tdleaf.matches.match import check_player
from tdleaf.matches.pgn_writer import pgn_text
from tdleaf.matches.players import PlayerSpec
from tdleaf.runs.players import find_player
from tdleaf.search.chess_search import ChessSearcher
from tdleaf.search.levels import FULL_STRENGTH, LevelSearcher
from tdleaf.search.score_scale import shown_centipawns
from tdleaf.search.searcher import Limit, Searcher, SearchResult
from tdleaf.system.console import plain_console, print_lines, printable
from tdleaf.system.files import appending
from tdleaf.system.processes import interrupt_on_stop_signals

_COMMANDS = "undo, hint, score, moves, resign or quit"


def _score_text(searcher: Searcher, state: Any, found: SearchResult, for_mover: bool) -> str:
    """From the person's side."""
    side = 1 if for_mover else -1
    if not found.has_score:
        return "none given"
    if found.mate is not None:
        return f"you {'mate' if side * found.mate > 0 else 'are mated'} in {abs(found.mate)}"
    if not isinstance(state, chess.Board):
        return f"{side * found.value:+.2f} for you"
    pawn = getattr(searcher, "pawn", None)
    return f"{side * shown_centipawns(found.centipawns, state, pawn) / 100:+.2f} for you"


class TerminalGame:
    """`person` is the player, 0 or 1, that the person takes. `states` is the game so far."""

    def __init__(
        self, game: Game, start: Any, *, person: int, opponent: Searcher, adviser: Searcher, limit: Limit
    ) -> None:
        self._game = game
        self._person = person
        self._opponent = opponent
        self._adviser = adviser
        self._limit = limit
        self._console = plain_console(soft_wrap=True)
        self.states = [start]
        self.result = game.result(start)
        self.shows_score = False

    def _show(self) -> None:
        state, console = self.states[-1], self._console
        console.print()
        if isinstance(state, chess.Board):
            coloured = console.color_system is not None and not console.no_color and "utf" in console.encoding
            console.print(board_picture(state, self._person == 1, coloured))
        else:
            console.print(str(state))

    def _make(self, move: Any) -> None:
        self.states.append(self._game.play(self.states[-1], move))
        self.result = self._game.result(self.states[-1])

    def _parse(self, text: str) -> Any:
        state = self.states[-1]
        if not isinstance(state, chess.Board):
            moves = {move_text(state, move): move for move in self._game.moves(state)}
            if text not in moves:
                raise InputError(f"{text[:40]!r} is not a legal move")
            return moves[text]
        try:
            return parse_move(state, text)
        except IllegalMove as error:
            with contextlib.suppress(IllegalMove):
                if text[0] in "kqrbn":
                    return parse_move(state, text.capitalize())
            raise InputError(error.reason) from error

    def _undo(self) -> None:
        earlier = [at for at, state in enumerate(self.states[:-1]) if self._game.player(state) == self._person]
        if not earlier:
            raise InputError("there is no move of yours to take back")
        del self.states[earlier[-1] + 1 :]

    def _obey(self, text: str) -> bool:
        """True if the position has changed."""
        state, command = self.states[-1], text.lower()
        if command == "hint":
            self._console.print(f"Hint: {move_text(state, self._adviser.search(state, self._limit).move)}")
        elif command == "score":
            found = self._adviser.search(state, self._limit)
            self._console.print(f"Score: {_score_text(self._adviser, state, found, for_mover=True)}")
        elif command in ("moves", "help", "?", ""):
            moves = sorted(move_text(state, move) for move in self._game.moves(state))
            self._console.print(f"Moves: {' '.join(moves)}\nOr type {_COMMANDS}.")
        elif command == "undo":
            self._undo()
        elif command == "resign":
            self.result = -sign(self._person)
        else:
            self._make(self._parse(text))
        return self.states[-1] is not state

    def _reply(self) -> None:
        state = self.states[-1]
        found = self._opponent.search(state, self._limit)
        score = f" ({_score_text(self._adviser, state, found, for_mover=False)})" if self.shows_score else ""
        self._console.print(f"Reply: {move_text(state, found.move)}{score}")
        self._make(found.move)

    def _announce(self, result: float) -> None:
        self._show()
        own, last = sign(self._person) * result, self.states[-1]
        verdict = "A draw" if own == 0 else "You win" if own > 0 else "You lose"
        reason = ending(last) if isinstance(last, chess.Board) else None
        self._console.print(f"{verdict} by {reason}." if reason else f"{verdict}.")

    def play(self) -> None:
        """Until the game ends, or the person quits."""
        if sys.stdin.isatty():
            with contextlib.suppress(ImportError):
                importlib.import_module("readline")  # which gives `input` line editing and history
        self._console.print(f"Type a move, or {_COMMANDS}.")
        has_changed = True
        while self.result is None:
            if self._game.player(self.states[-1]) != self._person:
                self._reply()
                continue
            if has_changed:
                self._show()
            try:
                text = input("Your move: ").strip()
                if text.lower() in ("quit", "exit"):
                    return
                has_changed = self._obey(text)
            except (EOFError, KeyboardInterrupt):
                self._console.print()
                return
            except (InputError, UnicodeError) as error:
                has_changed = False
                self._console.print(f"No: {printable(str(error))}.")
        self._announce(self.result)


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
