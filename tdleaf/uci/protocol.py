"""The text of UCI: a client's commands in, and search results out."""

from dataclasses import dataclass

import chess

from tdleaf.envs.chess.codec import parse_fen
from tdleaf.envs.chess.notation import parse_move
from tdleaf.errors import InputError
from tdleaf.search.searcher import Clock, Limit, SearchResult

_NUMBERS = ("wtime", "btime", "winc", "binc", "movestogo", "movetime", "nodes", "depth", "mate", "perft")
_SWITCHES = ("infinite", "ponder", "searchmoves")
_LARGEST = 10**15


@dataclass(frozen=True)
class Option:
    name: str
    default: int | bool | str
    low: int = 0
    high: int = 0

    def declaration(self) -> str:
        if isinstance(self.default, bool):
            return f"option name {self.name} type check default {str(self.default).lower()}"
        if isinstance(self.default, int):
            return f"option name {self.name} type spin default {self.default} min {self.low} max {self.high}"
        return f"option name {self.name} type string default {self.default or '<empty>'}"

    def parse(self, text: str) -> int | bool | str:
        if isinstance(self.default, str):
            return "" if text == "<empty>" else text.strip('"')
        if isinstance(self.default, bool):
            if text.lower() not in ("true", "false", "1", "0"):
                raise InputError(f"{self.name} must be true or false, not {text!r}")
            return text.lower() in ("true", "1")
        if not (text.isdecimal() and len(text) < 10 and self.low <= int(text) <= self.high):
            raise InputError(f"{self.name} must be a whole number from {self.low} to {self.high}, not {text!r}")
        return int(text)


@dataclass(frozen=True)
class Go:
    """A `go` with mistakes is still answered, as a client will wait for its move. `complaints` names them."""

    limit: Limit
    infinite: bool
    ponder: bool
    mate: int | None
    perft: int | None
    only_moves: list[chess.Move]
    complaints: list[str]


def parse_position(words: list[str], last: tuple[list[str], chess.Board] | None = None) -> chess.Board:
    """A game that goes on from the `last` words and their board is not played again, which would cost clock time."""
    end = words.index("moves") if "moves" in words else len(words)
    if last and end < len(last[0]) and words[: len(last[0])] == last[0]:
        board, end = last[1].copy(stack=last[1].halfmove_clock), len(last[0]) - 1
    elif words[:end] == ["startpos"]:
        board = chess.Board()
    elif words[:1] == ["fen"] and end > 1:
        board = parse_fen(" ".join(words[1:end]))
    else:
        raise InputError("position takes `startpos` or `fen FEN`, and then `moves`")
    for word in words[end + 1 :]:
        board.push(parse_move(board, word, null=True))
    return board


def parse_go(words: list[str], board: chess.Board) -> Go:
    numbers: dict[str, int] = {}
    moves, complaints = [], []
    for before, word, following in zip(["", *words], words, [*words[1:], ""], strict=False):
        try:
            if word in _NUMBERS:
                numbers[word] = max(min(int(float(following)), _LARGEST), 0)
            elif word not in _SWITCHES and before not in _NUMBERS:
                if "searchmoves" not in words:
                    raise InputError(f"go has no {word[:40]!r}")
                moves.append(parse_move(board, word))
        except (ValueError, OverflowError):
            complaints.append(f"go {word} takes a number, not {following[:40]!r}")
        except InputError as error:
            complaints.append(str(error))
    own, other = "wb" if board.turn == chess.WHITE else "bw"
    clock = None
    if times := [numbers[key] for key in (f"{own}time", f"{other}time") if key in numbers]:
        clock = Clock(times[0], times[-1], numbers.get(f"{own}inc", 0), numbers.get("movestogo") or None)
    nodes, depth, movetime_ms = (
        max(numbers[key], 1) if key in numbers else None for key in ("nodes", "depth", "movetime")
    )
    limit, mate = Limit(nodes, depth, movetime_ms, clock), numbers.get("mate") or None
    if limit == Limit() and "infinite" not in words and (mate or complaints):
        limit = Limit(depth=min(4 * mate + 16, 100) if mate else 1)
    infinite = "infinite" in words or (limit == Limit() and "ponder" not in words)
    return Go(
        Limit() if infinite else limit, infinite, "ponder" in words, mate, numbers.get("perft"), moves, complaints
    )


def info_line(result: SearchResult, rank: int, seconds: float) -> str:
    score = f"cp {result.centipawns}" if result.mate is None else f"mate {result.mate}"
    speed = f"nodes {result.nodes} nps {round(result.nodes / max(seconds, 1e-3))} time {round(1000 * seconds)}"
    return f"info depth {result.depth} multipv {rank} score {score} {speed} pv {' '.join(map(str, result.pv))}"


def bestmove_line(result: SearchResult) -> str:
    return f"bestmove {result.move or '0000'}" + (f" ponder {result.pv[1]}" if len(result.pv) > 1 else "")
