"""A person's game against a player, in the terminal."""

import contextlib
import importlib
import sys
from typing import Any

import chess

from tdleaf.cli.board_picture import board_picture
from tdleaf.envs.chess.game import ending
from tdleaf.envs.chess.notation import IllegalMove, move_text, parse_move
from tdleaf.envs.game import Game, sign
from tdleaf.errors import InputError
from tdleaf.search.score_scale import shown_centipawns
from tdleaf.search.searcher import Limit, Searcher, SearchResult
from tdleaf.system.console import plain_console, printable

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
