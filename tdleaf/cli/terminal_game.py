"""A person's game against a player, in the terminal."""

from typing import Any

import chess
import rich.console
import rich.text

from tdleaf.envs.chess.game import ending
from tdleaf.envs.chess.notation import move_text, parse_move
from tdleaf.envs.game import Game, sign
from tdleaf.errors import InputError
from tdleaf.search.searcher import Limit, Searcher

_COMMANDS = "undo, hint, moves, resign or quit"
_SQUARE_COLOURS = {(True, False): "180", (False, False): "137", (True, True): "149", (False, True): "107"}


def board_picture(board: chess.Board, flipped: bool, coloured: bool) -> rich.text.Text:
    """Without colour, White's pieces are capitals."""
    files, ranks = range(8)[:: -1 if flipped else 1], range(8)[:: 1 if flipped else -1]
    last = [square for move in board.move_stack[-1:] for square in (move.from_square, move.to_square)]
    picture = rich.text.Text()
    for rank in ranks:
        picture.append(f"{rank + 1} ")
        for square in (chess.square(file, rank) for file in files):
            piece = board.piece_at(square)
            if coloured:
                shade = _SQUARE_COLOURS[bool(chess.BB_LIGHT_SQUARES >> square & 1), square in last]
                glyph = chess.UNICODE_PIECE_SYMBOLS[piece.symbol().lower()] if piece else " "
                picture.append(f" {glyph} ", f"color({231 if piece and piece.color else 16}) on color({shade})")
            else:
                picture.append(f" {piece or '.'} ")
        picture.append("\n")
    return picture.append("  " + "".join(f" {chess.FILE_NAMES[file]} " for file in files))


class TerminalGame:
    """`person` is the player, 0 or 1, that the person takes. `states` is the game so far."""

    def __init__(
        self, game: Game, start: Any, person: int, opponent: Searcher, adviser: Searcher, limit: Limit
    ) -> None:
        self._game, self._person, self._opponent, self._adviser, self._limit = game, person, opponent, adviser, limit
        self._console = rich.console.Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        self.states, self.result = [start], game.result(start)

    def _show(self) -> None:
        state, console = self.states[-1], self._console
        coloured = console.color_system is not None and not console.no_color and "utf" in console.encoding
        console.print()
        console.print(
            board_picture(state, self._person == 1, coloured) if isinstance(state, chess.Board) else str(state)
        )

    def _make(self, move: Any) -> None:
        self.states.append(self._game.play(self.states[-1], move))
        self.result = self._game.result(self.states[-1])

    def _parse(self, text: str) -> Any:
        if isinstance(state := self.states[-1], chess.Board):
            try:
                return parse_move(state, text)
            except InputError:
                return parse_move(state, text.capitalize() if text[0] in "kqrbn" else text)
        if text not in (moves := {str(move): move for move in self._game.moves(state)}):
            raise InputError(f"{text!r} is not a legal move")
        return moves[text]

    def _undo(self) -> None:
        earlier = [at for at, state in enumerate(self.states[:-1]) if self._game.player(state) == self._person]
        if not earlier:
            raise InputError("there is no move of yours to take back")
        del self.states[earlier[-1] + 1 :]

    def _obey(self, text: str) -> bool:
        """True if the position has changed."""
        state = self.states[-1]
        if text.lower() == "hint":
            self._console.print(f"Hint: {move_text(state, self._adviser.search(state, self._limit).move)}")
        elif text.lower() in ("moves", "help", "?", ""):
            self._console.print(
                "Moves: " + " ".join(sorted(move_text(state, move) for move in self._game.moves(state)))
            )
        elif text.lower() == "undo":
            self._undo()
        elif text.lower() == "resign":
            self.result = -sign(self._person)
        else:
            self._make(self._parse(text))
        return self.states[-1] is not state

    def play(self) -> None:
        """Until the game ends, or the person quits."""
        self._console.print(f"Type a move, or {_COMMANDS}.")
        changed = True
        while self.result is None:
            if self._game.player(state := self.states[-1]) != self._person:
                move = self._opponent.search(state, self._limit).move
                self._console.print(f"Reply: {move_text(state, move)}")
                self._make(move)
                continue
            if changed:
                self._show()
            try:
                if (text := input("Your move: ").strip()).lower() in ("quit", "exit"):
                    return
                changed = self._obey(text)
            except (EOFError, KeyboardInterrupt):
                return self._console.print()
            except InputError as error:
                changed = False
                self._console.print(f"No: {error}. Type a move, or {_COMMANDS}.")
        self._show()
        reason = ending(last) if isinstance(last := self.states[-1], chess.Board) else None
        own = sign(self._person) * self.result
        self._console.print(
            ("You win" if own > 0 else "You lose" if own < 0 else "A draw") + (f" by {reason}." if reason else ".")
        )
