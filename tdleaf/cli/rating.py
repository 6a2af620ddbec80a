"""`match` and `suite`."""

import contextlib
import itertools
import logging
import os
from typing import Any

from tdleaf.cli.common import limit_of, print_json
from tdleaf.cli.flags import Call
from tdleaf.envs.chess.notation import open_pgn
from tdleaf.envs.chess.position_files import PositionFile
from tdleaf.errors import InputError
from tdleaf.evaluation.elo import Sprt
from tdleaf.evaluation.games import TimeControl
from tdleaf.evaluation.match import Match, Score, play_pairs
from tdleaf.evaluation.openings import read_openings
from tdleaf.evaluation.players import find_player, find_players
from tdleaf.evaluation.suites import Suite, score_suite
from tdleaf.search.searcher import Limit
from tdleaf.system.console import ProgressLine, elo_text, print_lines, table
from tdleaf.system.processes import interrupt_on_sigterm, usable_cores

_log = logging.getLogger(__name__)
_DEFAULT_GAMES, _MAX_SPRT_GAMES = 100, 200_000
_DEFAULT_LIMIT = Limit(nodes=10_000)


def _set_up(call: Call) -> tuple[Match, int]:
    """The match, and how many of its openings were skipped."""
    players = find_players(call.arguments, call["runs_dir"], call["game"])
    is_chess = players[0].game == "chess"
    if not is_chess and (call["openings"] or call["pgn"]):
        raise InputError(f"--openings and --pgn are for chess, not {players[0].game}. Leave them out.")
    if call["openings"] and call["pgn"] and os.path.realpath(call["openings"]) == os.path.realpath(call["pgn"]):
        raise InputError("--pgn names the file of openings. Give it another.")
    limit = limit_of(call, _DEFAULT_LIMIT if is_chess else Limit(depth=2))
    pace = TimeControl.parse(call["tc"]) if "tc" in call.given else limit
    file = PositionFile(call["openings"] or "")
    openings = read_openings(file) if "openings" in call.given else []
    return Match(players, pace, openings, call["seed"], wants_pgn=bool(call["pgn"])), file.skipped


def _score_line(result: dict[str, Any]) -> str:
    counts = f"+{result['wins']} ={result['draws']} -{result['losses']}"
    return f"{result['games']} games: {counts}, {elo_text(result)}"


def match(call: Call) -> int:
    sprt = Sprt.parse(call["sprt"]) if "sprt" in call.given else None
    contest, skipped = _set_up(call)
    games = call["games"] or (_MAX_SPRT_GAMES if sprt else _DEFAULT_GAMES)
    pairs, score, ticker, status = (games + 1) // 2, Score(), ProgressLine(), 0
    if games % 2:
        _log.info("Games come in pairs, so there will be %d.", 2 * pairs)
    if contest.repeats_itself and 0 < len(contest.openings) < pairs:
        pairs = len(contest.openings) if sprt else pairs
        _log.warning(
            "These players make only %d different games of the openings. Elo rests on those.", 2 * len(contest.openings)
        )
    interrupt_on_sigterm()
    with contextlib.ExitStack() as stack:
        pgn = stack.enter_context(open_pgn(call["pgn"])) if call["pgn"] else None
        try:
            played = stack.enter_context(
                contextlib.closing(play_pairs(contest, pairs, call["concurrency"] or usable_cores()))
            )
            for pair in played:
                score.add(pair)
                if pgn:
                    print(pair.pgn, end="", file=pgn, flush=True)
                ticker.show(lambda: _score_line(score.summary()))
                if sprt and sprt.verdict(score.pairs):
                    break
        except KeyboardInterrupt:
            _log.warning("Interrupted. The result is that of the games so far.")
            status = 1
    ticker.clear()
    result = score.summary() | {"openings": len(contest.openings), "skipped": skipped}
    result["forfeits"] = [
        {"player": contest.players[place].name, "reason": kind, "games": count}
        for (place, kind), count in sorted(score.faults.items())
    ]
    if sprt:
        ratio = round(sprt.log_likelihood_ratio(score.pairs), 3)
        result["sprt"] = vars(sprt) | {
            "llr": ratio,
            "bound": round(sprt.bound, 3),
            "accepted": sprt.verdict(score.pairs),
        }
    print_json(result) if call["json"] else print_lines(_match_lines(contest, result))
    return status


def _match_lines(contest: Match, result: dict[str, Any]) -> list[str]:
    lines = [" against ".join(player.name for player in contest.players), _score_line(result)]
    lines.append("Pairs by points (0, ½, 1, 1½, 2): " + ", ".join(map(str, result["pairs"])))
    if contest.openings:
        lines.append(f"Openings: {result['openings']:,} read, {result['skipped']:,} skipped")
    lines += [
        f"{each['player']} forfeited {each['games']} of the games: {each['reason']}" for each in result["forfeits"]
    ]
    if sprt := result.get("sprt"):
        verdicts = {
            "H1": f"H1 accepted ({sprt['elo1']:+g} Elo)",
            "H0": f"H0 accepted ({sprt['elo0']:+g} Elo)",
            None: "undecided",
        }
        lines.append(f"SPRT: {verdicts[sprt['accepted']]}, LLR {sprt['llr']:+.2f} of ±{sprt['bound']:.2f}")
    return lines


def suite(call: Call) -> None:
    limit, ticker = limit_of(call, _DEFAULT_LIMIT), ProgressLine()
    player, problems = find_player(call.arguments[0], call["runs_dir"]), Suite.read(call.arguments[1])
    count = len(problems.problems)
    interrupt_on_sigterm()
    processes = min(call["concurrency"] or usable_cores(), count)
    result = score_suite(
        player, problems, limit, processes, lambda done: ticker.show(lambda: f"{done} of {count} positions")
    )
    ticker.clear()
    if call["json"]:
        return print_json(result)
    scores = itertools.chain(result["themes"].items() if len(result["themes"]) > 1 else [], [("total", result)])
    rows = [
        [name, own["positions"], own["points"], own["max_points"], f"{own['points'] / own['max_points']:.1%}"]
        for name, own in scores
    ]
    print_lines([*table(["theme", "positions", "points", "of", "share"], rows), f"{result['skipped']} skipped"])
