"""`match`."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterator

from tdleaf.cli.common import pace_flag, print_json, processes_of
from tdleaf.cli.flags import Call
from tdleaf.errors import Error, InputError
from tdleaf.matches.elo import Sprt
from tdleaf.matches.match_result import Conditions, MatchResult, plan_match
from tdleaf.matches.score import Pair
from tdleaf.runs.players import find_players
from tdleaf.search.clock import Pace, TimeControl
from tdleaf.search.searcher import Limit
from tdleaf.system.console import ProgressLine, print_lines
from tdleaf.system.files import appending
from tdleaf.system.processes import interrupt_on_stop_signals

_log = logging.getLogger(__name__)
_DEFAULT_GAMES, _MAX_SPRT_GAMES = 100, 200_000


def pace_of(flag: str, value: str | float) -> Pace:
    return TimeControl.parse(str(value)) if flag == "tc" else Limit(**{flag: value})  # type: ignore[arg-type]


def conditions_of(call: Call) -> Conditions:
    if call["openings"] and call["pgn"] and os.path.realpath(call["openings"]) == os.path.realpath(call["pgn"]):
        raise InputError("--pgn names the file of openings. Give it another.")
    return Conditions(
        openings=call["openings"],
        opening_plies=call["opening_plies"],
        shuffle_openings=bool(call["shuffle_openings"]),
        chess960=bool(call["chess960"]),
        seed=call["seed"],
        wants_pgn=bool(call["pgn"]),
        winning_margin=call["adjudicate_at"],
    )


def pairs_for(games: int) -> int:
    if games % 2:
        _log.info("Games come in pairs, so there will be %d.", games + 1)
    return (games + 1) // 2


@contextlib.contextmanager
def pgn_saver(call: Call) -> Iterator[Callable[[Pair], None]]:
    if not call["pgn"]:
        yield lambda _: None
        return
    with appending(call["pgn"]) as add:
        yield lambda pair: add(pair.pgn)


def score_line(result: MatchResult) -> str:
    score, elo = result.score, result.score.elo()
    figure = elo.text() if elo else f"no Elo, as {score.why_no_elo()}"
    return f"{score.games} games: +{score.wins} ={score.draws} -{score.losses}, {figure}"


def _ratio_text(result: MatchResult) -> str:
    assert result.sprt
    return f"LLR {result.sprt.log_likelihood_ratio(result.score.pairs):+.2f} of ±{result.sprt.bound:.2f}"


def _progress_line(result: MatchResult) -> str:
    return f"{score_line(result)}, {_ratio_text(result)}" if result.sprt else score_line(result)


def _lines(result: MatchResult) -> list[str]:
    match, book, sprt = result.match, result.book, result.sprt
    names = [player.name for player in match.players]
    if match.paces[0] != match.paces[1]:
        names = [f"{name} ({pace})" for name, pace in zip(names, match.paces, strict=True)]
    lines = [" against ".join(names), score_line(result)]
    lines.append("Pairs by points (0, ½, 1, 1½, 2): " + ", ".join(map(str, result.score.pairs)))
    if book.size:
        lines.append(f"Openings: {book.size:,} read, {book.skipped:,} skipped")
    lines += result.remarks()
    if sprt:
        verdicts = {"H1": f"H1 accepted ({sprt.elo1:+g} Elo)", "H0": f"H0 accepted ({sprt.elo0:+g} Elo)"}
        lines.append(f"SPRT: {verdicts.get(result.verdict or '', 'undecided')}, {_ratio_text(result)}")
    return lines


def run(call: Call) -> int:
    sprt = Sprt.parse(call["sprt"]) if "sprt" in call.given else None
    pairs = pairs_for(call["games"] or (_MAX_SPRT_GAMES if sprt else _DEFAULT_GAMES))
    players = find_players(call.arguments, call["runs_dir"], call["game"])
    flag = pace_flag(call)
    paces = [pace_of(flag, value) for value in call[flag]] if flag else [players[0].kind.match_limit] * 2
    interrupt_on_stop_signals()
    result = MatchResult(*plan_match(players, paces, pairs, conditions_of(call)), sprt)
    progress, status = ProgressLine(), 0
    with pgn_saver(call) as save, contextlib.closing(result.play(pairs, processes_of(call))) as played:
        try:
            for pair in played:
                save(pair)
                progress.show(lambda: _progress_line(result))
        except KeyboardInterrupt:
            _log.warning("Interrupted. The result is that of the games so far.")
            status = 1
        except Error as error:
            _log.error("%s The result is that of the games so far.", error)
            status = error.exit_status
    progress.clear()
    if call["json"]:
        for remark in result.remarks():
            _log.warning("%s", remark)
        print_json(result.as_json())
    else:
        print_lines(_lines(result))
    return status
