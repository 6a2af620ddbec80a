"""`selfplay`."""

import contextlib
import logging
import secrets

from tdleaf.cli.common import output_path, processes_of
from tdleaf.cli.flags import Call
from tdleaf.config.settings import Config
from tdleaf.envs.chess.bulletformat import BOARD
from tdleaf.envs.chess.position_files import read_start_positions
from tdleaf.errors import InputError
from tdleaf.matches.selfplay_games import SelfPlayJob, play_games
from tdleaf.runs.players import find_player
from tdleaf.system.console import ProgressLine, counted, print_lines
from tdleaf.system.files import appending
from tdleaf.system.processes import interrupt_on_stop_signals

_log = logging.getLogger(__name__)
_GAPS = {".pgn": "\n\n", ".txt": "\n", ".bf": ""}  # what ends the records that a file has already
_SETTINGS = ("nodes", "max_plies", "epsilon", "random_plies", "varied_starts", "start_positions")


def _job(call: Call, suffix: str, earlier_bytes: int) -> SelfPlayJob:
    config = Config(
        **{name: call[name] for name in _SETTINGS}, adjudicate=False, seed=call.given.get("seed", secrets.randbits(62))
    )
    player = find_player(call.arguments[0], call["runs_dir"])
    player.kind.require_chess("selfplay")
    return SelfPlayJob(
        name=player.name,
        weights=player.network("play itself with"),
        config=config,
        start_positions=read_start_positions(config.start_positions) if config.start_positions else None,
        suffix=suffix,
        earlier_bytes=earlier_bytes,
    )


def run(call: Call) -> int:
    path = output_path(call.arguments[1], *_GAPS)
    job = _job(call, path.suffix.lower(), path.stat().st_size if path.exists() else 0)
    if job.suffix == ".bf" and job.earlier_bytes % BOARD.itemsize:
        raise InputError(f"{path} is not in bulletformat, or is cut short, so nothing can be added. Give another path.")
    games = positions = cut_short = status = 0
    progress = ProgressLine()

    def so_far() -> str:
        return f"{games:,} of {call['games']:,} games, {positions:,} positions"

    interrupt_on_stop_signals()
    with (
        appending(str(path), _GAPS[job.suffix]) as add,
        contextlib.closing(play_games(job, call["games"], processes_of(call))) as played,
    ):
        try:
            for game in played:
                add(game.data)
                games += 1
                positions += game.positions
                cut_short += not game.is_finished
                progress.show(so_far)
        except KeyboardInterrupt:
            _log.warning("Interrupted. The file has the games so far.")
            status = 1
    progress.clear()
    lines = [f"Added {counted(positions, 'position')} from {counted(games, 'game')} to {path}."]
    if cut_short:
        fate = "have the result *" if job.suffix == ".pgn" else "are left out"
        lines.append(f"{cut_short:,} of them were cut short at --max_plies, and {fate}.")
    print_lines(lines)
    return status
