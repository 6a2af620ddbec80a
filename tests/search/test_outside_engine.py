import contextlib

import chess
from support import program

from tdleaf.search.outside_engine import EngineCommand, OutsideSearcher
from tdleaf.search.searcher import Limit


def test_a_new_game_is_made_ready_before_the_clock_runs(tmp_path):
    heard = tmp_path / "heard"
    (tmp_path / "engine.sh").write_text(
        f'while read -r l; do echo "$l" >> {heard}; echo "$l"; done | {program("stockfish")}'
    )
    with contextlib.closing(OutsideSearcher(EngineCommand.parse(f"sh {tmp_path}/engine.sh"))) as searcher:
        searcher.new_game(0)
        before = heard.read_text().splitlines()
        searcher.search(chess.Board(), Limit(depth=1))
        assert before[-2:] == ["ucinewgame", "isready"]
        assert heard.read_text().splitlines()[len(before) :] == ["position startpos", "go depth 1"]
