"""The text of UCI: a client's commands in, and search results out."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import chess

from tdleaf.envs.chess.codec import parse_fen
from tdleaf.envs.chess.notation import parse_move
from tdleaf.errors import InputError
from tdleaf.search.analysis import Variation
from tdleaf.search.score_scale import ScoreScale
from tdleaf.search.searcher import Clock, Limit, SearchResult
from tdleaf.search.tablebases import Verdict
from tdleaf.system.console import printable
from tdleaf.system.processes import leave

_NUMBERS = ("wtime", "btime", "winc", "binc", "movestogo", "movetime", "nodes", "depth", "mate", "perft")
_SWITCHES = ("infinite", "ponder", "searchmoves")
_LARGEST = 10**15
_TABLEBASE_WIN = 20_000  # centipawns, as Stockfish shows one
_CERTAIN = {1: (1000, 0, 0), 0: (0, 1000, 0), -1: (0, 0, 1000)}
_writing = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class Go:
    """A `go` with mistakes is still answered, as a client will wait for its move. `complaints` names them."""

    limit: Limit
    infinite: bool
    ponder: bool
    mate: int | None
    perft: int | None
    only_moves: list[chess.Move]
    complaints: list[str]


class PositionReader:
    """Reads `position`. A game that goes on from the last one is not played again, which would cost clock time."""

    def __init__(self, complain: Callable[[str], None]) -> None:
        self._complain = complain
        self._last_words: list[str] = []
        self._last_board = chess.Board()

    def _first_position(self, words: list[str], chess960: bool) -> chess.Board:
        if words == ["startpos"]:
            return chess.Board(chess960=chess960)
        if len(words) < 2 or words[0] != "fen":
            raise InputError("position takes `startpos` or `fen FEN`, and then `moves`")
        fen = " ".join(words[1:])
        if not chess960 and parse_fen(fen).chess960:
            self._complain("these castling rights are of Chess960, and are dropped. To keep them, set UCI_Chess960")
        return parse_fen(fen, chess960)

    def read(self, words: list[str], chess960: bool) -> chess.Board:
        last_words, last_board = self._last_words, self._last_board
        goes_on = "moves" in last_words and words[: len(last_words)] == last_words and last_board.chess960 == chess960
        if goes_on:
            board = last_board.copy(stack=last_board.halfmove_clock)
            moves = words[len(last_words) :]
        else:
            end = words.index("moves") if "moves" in words else len(words)
            board = self._first_position(words[:end], chess960)
            moves = words[end + 1 :]
        for word in moves:
            board.push(parse_move(board, word, null=True))
        self._last_words = words
        self._last_board = board
        return board


def _clock(numbers: dict[str, int], turn: chess.Color) -> Clock | None:
    own, other = ("w", "b") if turn == chess.WHITE else ("b", "w")
    times = [numbers[key] for key in (f"{own}time", f"{other}time") if key in numbers]
    if not times:
        return None
    return Clock(
        remaining_ms=times[0],
        other_remaining_ms=times[-1],
        increment_ms=numbers.get(f"{own}inc", 0),
        moves_to_go=numbers.get("movestogo") or None,
    )


def parse_go(words: list[str], board: chess.Board, movetime_overhead_ms: int = 0) -> Go:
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
    if "movetime" in numbers:
        numbers["movetime"] -= movetime_overhead_ms
    limits = {key: max(numbers[key], 1) for key in ("nodes", "depth", "movetime") if key in numbers}
    limit = Limit(limits.get("nodes"), limits.get("depth"), limits.get("movetime"), _clock(numbers, board.turn))
    mate = numbers.get("mate") or None
    if limit == Limit() and "infinite" not in words and (mate or complaints):
        limit = Limit(depth=min(2 * mate + 10, 100) if mate else 1)
    infinite = "infinite" in words or (limit == Limit() and "ponder" not in words)
    return Go(
        limit=Limit() if infinite else limit,
        infinite=infinite,
        ponder="ponder" in words,
        mate=mate,
        perft=numbers.get("perft"),
        only_moves=moves,
        complaints=complaints,
    )


@dataclass(frozen=True, kw_only=True)
class InfoWriter:
    """Writes the `info` lines of one search. `verdict` is the tablebases', and overrules the network's score."""

    scale: ScoreScale
    shows_chances: bool
    started: float
    verdict: Verdict | None = None

    def _score(self, result: SearchResult) -> tuple[str, tuple[int, int, int]]:
        known = self.verdict.results[result.move] if self.verdict else None
        if result.mate is not None and known != 0:
            return f"mate {result.mate}", _CERTAIN[1 if result.mate > 0 else -1]
        if known is not None:
            return f"cp {known * _TABLEBASE_WIN}", _CERTAIN[known]
        return f"cp {self.scale.normalised(result.centipawns)}", self.scale.chances(result.centipawns)

    def line(self, variation: Variation, rank: int) -> str:
        result, seconds = variation.result, time.monotonic() - self.started
        score, chances = self._score(result)
        words = [f"info depth {result.depth} multipv {rank} score {score}"]
        if variation.is_lower_bound:
            words.append("lowerbound")
        if self.shows_chances:
            words.append("wdl {} {} {}".format(*chances))
        words.append(f"nodes {result.nodes} nps {round(result.nodes / max(seconds, 1e-3))}")
        if self.verdict:
            words.append(f"tbhits {len(self.verdict.ranks)}")
        return " ".join([*words, f"time {round(1000 * seconds)} pv", *map(str, result.pv)])


def bestmove_line(result: SearchResult) -> str:
    return f"bestmove {result.move or '0000'}" + (f" ponder {result.pv[1]}" if len(result.pv) > 1 else "")


def say(*lines: str) -> None:
    with _writing:
        try:
            print("\n".join(lines), flush=True)
        except OSError:  # the client has gone
            leave(0)


def complain(text: object) -> None:
    say("info string " + printable(" ".join(str(text).split()))[:400])
