"""Goes through a player's lost games with Stockfish, and sorts them by how each was lost."""

import collections

import chess
import chess.engine
import chess.pgn
from common import parser

import tdleaf
from tdleaf.search.outside_engine import EngineCommand

LOST_CENTIPAWNS = -200
BLUNDER_CENTIPAWNS = 200
ENDING_PIECES = 12


def turning_point(game: chess.pgn.Game, side: chess.Color, judge: chess.engine.SimpleEngine, nodes: int) -> tuple:
    """The player's move after which the game stayed lost: its node, what it cost, and the best reply's line."""
    later = None
    for node in reversed([node for node in game.mainline() if node.turn() != side]):
        before, after = (judge.analyse(each.board(), chess.engine.Limit(nodes=nodes)) for each in (node.parent, node))
        scores = [info["score"].pov(side).score(mate_score=3000) for info in (before, after)]
        later = node, scores[0] - scores[1], after.get("pv", [])
        if scores[0] > LOST_CENTIPAWNS:
            break
    return later


def cause(node: chess.pgn.ChildNode, cost: int, line: list[chess.Move], player: tdleaf.Player) -> str:
    board, checks = node.board(), 0
    if len(board.piece_map()) <= ENDING_PIECES:
        return "ending"
    if cost < BLUNDER_CENTIPAWNS:
        return "outplayed slowly"
    if player.search(node.parent.board(), nodes=2_000_000).move != node.move:
        return "tactics that a longer search sees"
    for move in line[:10]:
        checks += board.turn == node.turn() and board.gives_check(move)
        board.push(move)
    return "king safety" if checks else "another misjudgement"


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("player")
    flags.add_argument("pgn", help="the player's match against an outside engine")
    flags.add_argument("--nodes", type=int, default=10_000, help="Stockfish's, for each position")
    options = flags.parse_args()
    player, causes = tdleaf.load(options.player, runs_dir=options.runs_dir), collections.Counter[str]()
    with (
        open(options.pgn) as file,
        chess.engine.SimpleEngine.popen_uci(EngineCommand.parse("stockfish").arguments[0]) as judge,
    ):
        for game in iter(lambda: chess.pgn.read_game(file), None):
            side = game.headers["Black"].startswith("uci:")
            if game.headers["Result"] == ("0-1" if side else "1-0"):
                node, cost, line = turning_point(game, side, judge, options.nodes)
                causes[kind := cause(node, cost, line, player)] += 1
                thought = player.search(node.parent.board(), nodes=100_000)
                print(f"{node.parent.board().fen()}: {node.san()} cost {cost} (scored {thought.centipawns:+}): {kind}")
    print(dict(causes.most_common()))


if __name__ == "__main__":
    main()
