"""What is spent around the search: in a match, in answering UCI, and in reading a large PGN file."""

import os
import random
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import chess
from common import TDLEAF, parser

from tdleaf.engine import games
from tdleaf.envs.chess.notation import pgn_text
from tdleaf.envs.chess.position_files import read_starts
from tdleaf.evaluation.match import Match, play_pairs
from tdleaf.evaluation.players import find_players
from tdleaf.search.searcher import Limit


def match() -> None:
    searching, play_game = [], games.play_game

    def timed(*arguments: object) -> int:
        started, plies = time.thread_time(), play_game(*arguments)
        searching.append(time.thread_time() - started)
        return plies

    pairs = play_pairs(Match(find_players(["default", "default"], ""), Limit(nodes=2000), wants_pgn=True), 20)
    games.play_game, started = timed, time.process_time()
    list(pairs)
    print(f"Search is {sum(searching) / (time.process_time() - started):.1%} of a match at 2,000 nodes, with PGN")


def uci() -> None:
    def answer_ms(line: str, answer: str) -> float:
        started = time.monotonic()
        print(line, file=engine.stdin, flush=True)
        next(said for said in engine.stdout if said.startswith(answer))
        return 1000 * (time.monotonic() - started)

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with tempfile.TemporaryDirectory() as empty:
        cold = os.environ | {"TDLEAF_CACHE": empty}
        with subprocess.Popen([*TDLEAF, "uci"], env=cold, **pipes) as engine:
            print(f"uciok after {answer_ms('uci', 'uciok'):.0f} ms, with an empty compile cache")
    with subprocess.Popen([*TDLEAF, "uci"], **pipes) as engine:
        waits = [
            (answer_ms("go infinite", "info depth 9"), answer_ms("isready", "readyok"), answer_ms("stop", "bestmove"))
            for _ in range(50)
        ]
        _, ready, stop = map(max, zip(*waits, strict=True))
        print(f"While searching, the slowest of 50: isready {ready:.1f} ms, stop {stop:.1f} ms")


def pgn() -> None:
    generator, texts = random.Random(0), []
    for _ in range(200):
        board = chess.Board()
        while board.ply() < 80 and not board.is_game_over():
            board.push(generator.choice(list(board.legal_moves)))
        texts.append(pgn_text(board, None, {}).replace(". ", ". {[%clk 0:03:00]} "))
    with tempfile.TemporaryDirectory() as folder:
        with open(path := Path(folder, "large.pgn"), "w") as file:
            while file.tell() < 500e6:
                file.writelines(texts)
        started, starts = time.process_time(), read_starts(str(path))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"500 MB of PGN gave {len(starts):,} starts in {time.process_time() - started:.0f} s of CPU, and {peak} MB")


if __name__ == "__main__":
    tests = {each.__name__: each for each in (match, uci, pgn)}
    flags = parser(__doc__)
    flags.add_argument("test", choices=tests)
    tests[flags.parse_args().test]()
