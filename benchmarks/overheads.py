"""What is spent around the search: in a match, in `selfplay`, in answering UCI, and in reading a large PGN file."""

import os
import random
import resource
import subprocess
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import chess
from common import TDLEAF, parser

from tdleaf.config.settings import Config
from tdleaf.engine import games
from tdleaf.envs.chess.position_files import read_start_positions
from tdleaf.matches.match import Match, play_pairs
from tdleaf.matches.pgn_writer import pgn_text
from tdleaf.matches.players import bundled
from tdleaf.matches.selfplay_games import SelfPlayJob, play_games
from tdleaf.search.searcher import Limit


def search_share(work: Iterable[object]) -> float:
    """Of the CPU that going through `work` takes in this process."""
    searching, play_game = [], games.play_game

    def timed(*arguments: object) -> int:
        started = time.thread_time()
        plies = play_game(*arguments)
        searching.append(time.thread_time() - started)
        return plies

    games.play_game = timed
    started = time.process_time()
    list(work)
    games.play_game = play_game
    return sum(searching) / (time.process_time() - started)


def match() -> None:
    contest = Match(players=[bundled("default")] * 2, paces=[Limit(nodes=2000)] * 2, wants_pgn=True)
    print(f"Search is {search_share(play_pairs(contest, 20)):.1%} of a match at 2,000 nodes, with PGN")


def selfplay() -> None:
    config = Config(nodes=5000, max_plies=600)
    for suffix in (".pgn", ".txt", ".bf"):
        job = SelfPlayJob(name="default", weights=bundled("default").network("play"), config=config, suffix=suffix)
        print(f"Search is {search_share(play_games(job, 20, 1)):.1%} of selfplay to a {suffix} file")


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
        started, starts = time.process_time(), read_start_positions(str(path))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"500 MB of PGN gave {len(starts):,} starts in {time.process_time() - started:.0f} s of CPU, and {peak} MB")


def main() -> None:
    tests = {each.__name__: each for each in (match, selfplay, uci, pgn)}
    flags = parser(__doc__)
    flags.add_argument("test", choices=tests)
    tests[flags.parse_args().test]()


if __name__ == "__main__":
    main()
