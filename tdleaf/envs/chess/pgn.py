"""Splits PGN into games quickly, and follows their main lines.

python-chess's reader gives no line numbers, ends a game at a blank line among its headers, passes over words that
it does not know, and would need ten minutes for a file that is only to be sampled.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import chess

from tdleaf.envs.chess.codec import parse_fen
from tdleaf.envs.chess.notation import is_annotation, parse_move
from tdleaf.errors import InputError
from tdleaf.system.text_files import MAX_LINE_CHARACTERS, Lines

TAG = re.compile(r'\[\s*(\w+)(?:\s*["“](.*?)["”]|\s+([^]"“]*?))\s*\]\s*(?=$|[\[{;\d*])')  # the quotes may be missing
_KEPT_TAGS = ("fen", "variant", "result")
# A Variant tag is read if it has only these words, in any order. Any other word, such as "atomic", is another game.
_CHESS_WORDS = "standard|normal|fromposition|classical|orthodox|chess|schach|[eé]checs|ajedrez|scacchi|xadrez|шахматы"
_CHESS960_WORDS = "960|9lx|fisc?her?s?(?:r?andom)?|random|d?frc|double|freestyle|shuffle|wildfr|wild22|фишера"
_COMMENT = re.compile(r"\{[^}]*\}|;.*")
_BOUNDARY = re.compile(
    r"(?P<promotion>(?<=[18])\([QRBN]\))|[()]|(?P<result>\*|(?<![\w/–-])(?:1[-–]0|0[-–]1|(?:1/2|½)(?:[-–](?:1/2|½))?)(?![\w/–-]))"
    r"|(?P<first_move>(?<![\w$.])1\s*\.(?!\s*[.…]))"
)
_NOT_A_MOVE = re.compile(r"\$\d+|(?<![\w/–-])\d+\s*[.…]+|…|\.\.+|e\.p\.|(?<![\w/–-])\d+(?![\w/–-])(?<!0000)")
_DOUBLE_FORFEIT = "0-0"


class BadGame(InputError):
    def __init__(self, line: int, reason: str) -> None:
        super().__init__(reason)
        self.line = line


@dataclass
class GameText:
    """`moves` holds the numbered lines of the main line's text, without comments."""

    line: int
    tags: dict[str, str] = field(default_factory=dict)
    moves: list[tuple[int, str]] = field(default_factory=list)
    size: int = 0
    damage: BadGame | None = None

    def add(self, line: int, text: str) -> None:
        self.size += len(text)
        if self.size > MAX_LINE_CHARACTERS:
            self.damage = BadGame(self.line, f"the game is past the limit of {MAX_LINE_CHARACTERS:,} characters")
        elif text.strip():
            self.moves.append((line, text))

    def words(self) -> list[tuple[int, str]]:
        """Each move, with its line's number."""
        numbered = [(line, word) for line, text in self.moves for word in _NOT_A_MOVE.sub(" ", text).split()]
        return [(line, word) for line, word in numbered if not is_annotation(word)]

    def _start(self) -> chess.Board:
        variant = re.sub(r"[\W_]", "", self.tags.get("variant", "").lower())
        try:
            if not re.fullmatch(f"(?:{_CHESS_WORDS}|{_CHESS960_WORDS}){{0,6}}", variant):
                raise InputError(f"only chess and Chess960 are supported, not the variant {self.tags['variant']!r}")
            is_chess960 = True if re.search(_CHESS960_WORDS, variant) else None
            return parse_fen(self.tags.get("fen") or chess.STARTING_FEN, is_chess960)
        except InputError as error:
            raise BadGame(self.line, str(error)) from error

    def _play(self, words: list[tuple[int, str]]) -> chess.Board:
        board = self._start()
        for index, (line, word) in enumerate(words, 1):
            may_be_result = word == _DOUBLE_FORFEIT and index == len(words)
            if may_be_result and self.tags.get("result") == _DOUBLE_FORFEIT:
                break
            try:
                board.push(parse_move(board, word, null=True))
            except InputError as error:
                if not may_be_result:
                    raise BadGame(line, str(error)) from error
        return board

    def board(self) -> chess.Board:
        """The position at the end of the main line, with the moves that led to it."""
        if self.damage:
            raise self.damage
        return self._play(self.words())


def _unglued(lines: Lines) -> Lines:
    """Files that were joined without a last line ending have a game's first tag behind a result."""
    for number, line in lines:
        if line.find('[Event "', 1) > 0:
            yield from ((number, part.strip()) for part in re.split(r'(?<=[012*])\s*(?=\[Event ")', line))
        elif line:
            yield number, line


class _Splitter:
    """Takes a file line by line. A game ends at its result, at the next one's tags, or at the next one's first move."""

    def __init__(self) -> None:
        self._game: GameText | None = None
        self._tag_names: set[str] = set()
        self._comment_line = 0  # where a comment that is still open began
        self._variation_depth = 0

    def finish_game(self) -> Iterator[GameText]:
        if game := self._game:
            if self._comment_line:
                game.damage = BadGame(self._comment_line, "a comment is not closed")
            elif self._variation_depth:
                game.damage = BadGame(game.line, "a variation's brackets do not match")
            yield game
        self._game = None
        self._tag_names.clear()
        self._comment_line = self._variation_depth = 0

    def _add(self, number: int, text: str) -> None:
        if self._variation_depth == 0 and text.strip():
            self._game = self._game or GameText(number)
            self._game.add(number, text)

    def _follows_a_game(self, at_line_start: bool) -> bool:
        """Whether a move numbered 1 begins the next game, and is not Black's first with a dot too few."""
        return self._game is not None and len(self._game.words()) > (0 if at_line_start else 1)

    def _take_moves(self, number: int, code: str) -> Iterator[GameText]:
        done = 0
        for found in _BOUNDARY.finditer(code):
            if found["promotion"]:
                continue
            self._add(number, code[done : found.start()])
            done = found.end()
            if found[0] in "()":
                self._variation_depth += 1 if found[0] == "(" else -1
            elif self._variation_depth == 0 and (found["result"] or self._follows_a_game(found.start() == 0)):
                yield from self.finish_game()
        self._add(number, code[done:])

    def take(self, number: int, line: str) -> Iterator[GameText]:
        if self._comment_line and line.startswith('[Event "'):  # one open brace must not swallow the rest of the file
            yield from self.finish_game()
        if self._comment_line:
            line = "{" + line
        elif line.startswith(("%", ";", "#", "//")):
            return
        while line.startswith("[") and (tag := TAG.match(line)):
            name = tag[1].lower()
            if self._game and (self._game.moves or name in self._tag_names):
                yield from self.finish_game()
            self._game = self._game or GameText(number)
            self._tag_names.add(name)
            if name in _KEPT_TAGS:
                self._game.tags[name] = (tag[2] or tag[3] or "").strip(" ;")
            line = line[tag.end() :]
        code, opening_brace, _ = _COMMENT.sub(" ", line).partition("{")
        comment_line = (self._comment_line or number) if opening_brace else 0
        self._comment_line = 0
        yield from self._take_moves(number, code)
        self._comment_line = comment_line


def split_games(lines: Lines) -> Iterator[GameText]:
    splitter = _Splitter()
    for number, line in _unglued(lines):
        yield from splitter.take(number, line)
    yield from splitter.finish_game()
