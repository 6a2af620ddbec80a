"""Splits PGN into games quickly, and follows their main lines.

python-chess's reader gives no line numbers, ends a game at a blank line among its headers, passes over words that
it does not know, and would need ten minutes for a file that is only to be sampled.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import chess

from tdleaf.envs.chess.codec import parse_fen
from tdleaf.envs.chess.notation import parse_move
from tdleaf.errors import InputError
from tdleaf.system.text_files import MAX_LINE_CHARACTERS, Lines

TAG = re.compile(r'\[\s*(\w+)\s*["“](.*?)["”]\s*\]\s*(?=$|[\[{;\d*])')
_RESULTS = ("1-0", "0-1", "1/2-1/2", "½-½", "1/2", "*", "1–0", "0–1", "½–½", "1/2–1/2")
_STANDARD = ("", "standard", "chess", "normal", "from position", "classical")
_COMMENT = re.compile(r"\{[^}]*\}|;[^\n]*")
_NOT_A_MOVE = re.compile(r"\$\d+|\d+\s*[.…]+|…|\.\.+|e\.p\.|(?<![\w/–-])\d+(?![\w/–-])(?<!0000)")
_ANNOTATION = re.compile(r"[-+=/!?±∓⩱⩲∞]+|N")


class BadGame(InputError):
    def __init__(self, line: int, reason: str) -> None:
        super().__init__(reason)
        self.line = line


@dataclass
class GameText:
    """`moves` holds the numbered lines of movetext."""

    line: int
    tags: dict[str, str] = field(default_factory=dict)
    moves: list[tuple[int, str]] = field(default_factory=list)
    size: int = 0

    def main_line(self) -> "GameText":
        """The same game with only its moves, which takes little memory however much was said about them."""
        if self.size > MAX_LINE_CHARACTERS:
            raise BadGame(self.line, f"the game is past the limit of {MAX_LINE_CHARACTERS:,} characters")
        text = "\n".join(line for _, line in self.moves)
        text = _NOT_A_MOVE.sub(" ", _COMMENT.sub(lambda comment: " " + "\n" * comment[0].count("\n"), text))
        kept, depth = [], 0
        for (number, _), line in zip(self.moves, text.split("\n"), strict=False):
            words = []
            for word in re.findall(r"[()]|[^\s()]+", line):
                if "{" in word:
                    raise BadGame(number, "a comment is not closed")
                depth += (word == "(") - (word == ")")
                if depth == 0 and word not in (")", *_RESULTS) and (word == "--" or not _ANNOTATION.fullmatch(word)):
                    words.append(word)
            kept.append((number, " ".join(words)))
        if depth:
            raise BadGame(self.line, "a variation's brackets do not match")
        tags = {name: value for name, value in self.tags.items() if name in ("fen", "variant")}
        return GameText(self.line, tags, [(number, words) for number, words in kept if words])

    def board(self) -> chess.Board:
        """Plays a `main_line`."""
        number = self.line
        try:
            if self.tags.get("variant", "").strip().lower() not in _STANDARD:
                raise InputError(f"only standard chess is supported, not the variant {self.tags['variant']!r}")
            board = parse_fen(self.tags["fen"]) if self.tags.get("fen") else chess.Board()
            for number, words in self.moves:  # noqa: B007
                for word in words.split():
                    board.push(parse_move(board, word, null=True))
        except InputError as error:
            raise BadGame(number, str(error)) from error
        return board


def _unglued(lines: Lines) -> Lines:
    """Files that were joined without a last line ending have a game's first tag behind a result."""
    for number, line in lines:
        if line.find('[Event "', 1) > 0:
            yield from ((number, part.strip()) for part in re.split(r'(?<=[012*])\s*(?=\[Event ")', line))
        elif line:
            yield number, line


def split_games(lines: Lines) -> Iterator[GameText]:
    game, in_comment = None, False
    for number, line in _unglued(lines):
        in_comment &= not line.startswith('[Event "')  # one open brace must not swallow the rest of the file
        if not in_comment and line.startswith(("%", ";", "#", "//")):
            continue
        while not in_comment and line.startswith("[") and (tag := TAG.match(line)):
            if game and (game.moves or tag[1].lower() in game.tags):
                yield game
                game = None
            game = game or GameText(number)
            game.tags[tag[1].lower()], line = tag[2], line[tag.end() :]
        if not line:
            continue
        between_games = game is None and (in_comment or line.startswith("{"))
        if "{" in line or "}" in line:
            code = _COMMENT.sub("", "{" * in_comment + line)
            in_comment, between_games = "{" in code, between_games and not code.partition("{")[0].strip()
            line = line if game else code
        if between_games:
            continue
        game = game or GameText(number)
        game.size += len(line)
        if game.size <= MAX_LINE_CHARACTERS:
            game.moves.append((number, line))
        if not in_comment and line.endswith(_RESULTS) and ";" not in line.rpartition("}")[2]:
            yield game
            game = None
    if game:
        yield game
