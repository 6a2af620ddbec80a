"""`distil`."""

import dataclasses
import logging

from tdleaf.agents.networks import parameters_of
from tdleaf.agents.schedule import for_new_run
from tdleaf.cli.common import check_replaceable, output_path
from tdleaf.cli.flags import Call
from tdleaf.cli.match import pairs_for, score_line
from tdleaf.cluster.ps.environment import check_tensorflow, load_tensorflow
from tdleaf.config.settings import Config
from tdleaf.matches.match_result import Conditions, MatchResult, plan_match
from tdleaf.matches.players import PlayerSpec
from tdleaf.nn.weights import Weights
from tdleaf.nn.weights_file import encode_weights
from tdleaf.runs.forks import positions_of
from tdleaf.runs.players import find_player
from tdleaf.search.searcher import Limit
from tdleaf.system.console import ProgressLine, duration, print_lines
from tdleaf.system.files import check_writable, write_whole
from tdleaf.system.processes import heeded_stop_signals, interrupt_on_stop_signals, stop_on_signals, usable_cores
from tdleaf.system.waiting import Stopwatch

_log = logging.getLogger(__name__)

_MATCH_LIMIT = Limit(nodes=2000)


def _trained(teacher: Weights, student: Config, seconds: float) -> tuple[Weights, bool]:
    """The student, and whether it has had all its time. Ctrl-C ends the training early."""
    load_tensorflow()
    from tdleaf.agents.distillation import distil

    progress, stop, stopwatch = ProgressLine(), stop_on_signals(*heeded_stop_signals()), Stopwatch()

    def share_done(samples: int) -> float:
        elapsed = stopwatch.read() if samples else 0
        progress.show(lambda: f"{samples:,} samples | {duration(seconds - elapsed)} left")
        return 1 if stop.is_set() else elapsed / seconds

    weights = distil(teacher, student, usable_cores(), share_done)
    progress.clear()
    interrupt_on_stop_signals()
    return weights, not stop.is_set()


def run(call: Call) -> int:
    path, teacher = output_path(call.arguments[1], ".safetensors"), find_player(call.arguments[0], call["runs_dir"])
    teacher.kind.require_chess("distil")
    weights = teacher.network("distil")
    shape = {name: call[name] for name in ("hidden", "buckets", "king_buckets", "king_layout", "mirror")}
    student = for_new_run(Config(architecture="nnue", **shape))
    parameters_of(student)
    check_replaceable(path, call)
    check_writable(path)
    check_tensorflow()
    teacher.kind.prepare()

    _log.info("Distilling %s into a plain NNUE of %d units.", teacher.name, student.hidden)
    learned, is_finished = _trained(weights, student, 60 * call["minutes"])
    source = f"distilled from {weights.source or teacher.name}"
    write_whole(path, encode_weights(dataclasses.replace(learned, positions=positions_of(weights), source=source)))
    print_lines([str(path)])
    if not is_finished:
        _log.warning("Interrupted. The file has what was learned so far.")
        return 1

    pairs, players = pairs_for(call["games"]), [PlayerSpec(str(path), teacher.game, learned), teacher]
    result, progress = MatchResult(*plan_match(players, [_MATCH_LIMIT] * 2, pairs, Conditions())), ProgressLine()
    for _ in result.play(pairs, usable_cores()):
        progress.show(lambda: score_line(result))
    progress.clear()
    print_lines([f"Against {teacher.name} at {_MATCH_LIMIT}, {score_line(result)}"])
    return 0
