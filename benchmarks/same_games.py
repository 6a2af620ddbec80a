"""Lets a process that may not use AVX play training games, and plays every one of them again as a referee would."""

import multiprocessing
import os
from multiprocessing.connection import Connection

from common import parser

from tdleaf.agents import schedule
from tdleaf.agents.experience import TRANSCRIPT_POSITIONS
from tdleaf.agents.game_kinds import kind_of
from tdleaf.config.settings import Config
from tdleaf.runs.players import find_player

WITHOUT_AVX = {
    "NUMBA_CPU_NAME": "generic",
    "NUMBA_CPU_FEATURES": "",
    "NPY_DISABLE_CPU_FEATURES": "X86_V3 X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Nehalem",
}
CONFIG = schedule.scheduled(schedule.for_new_run(Config(epsilon=0.01)), 0)


def volunteer(player: str, seed: int, link: Connection) -> None:
    chess, weights = kind_of("chess"), find_player(player, "").network("play with")
    self_play, transcripts = chess.self_play(seed), chess.transcripts(CONFIG)
    while True:
        link.send_bytes(transcripts.write(self_play.play(weights, CONFIG, TRANSCRIPT_POSITIONS)))


def check(player: str, seed: int, wanted_positions: int) -> None:
    chess, weights = kind_of("chess"), find_player(player, "").network("play with")
    self_play, transcripts = chess.self_play(seed), chess.transcripts(CONFIG)
    self_play.play(weights, CONFIG, 1)  # this process loads its own engine before the environment changes
    self_play.next_game, positions, refused = 0, 0, 0
    os.environ |= WITHOUT_AVX
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=volunteer, args=(player, seed, theirs), daemon=True)
    process.start()
    theirs.close()
    while positions < wanted_positions:
        games = transcripts.read(ours.recv_bytes())
        positions += games.positions
        for index in range(len(games)):
            refused += not transcripts.are_the_same(games[index], self_play.play(weights, CONFIG, 1))
    process.kill()
    print(f"{player}: {refused} of {self_play.next_game:,} games differ, in {positions:,} positions", flush=True)


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("players", nargs="+")
    flags.add_argument("--positions", type=int, default=10_000_000, help="of all players together")
    options = flags.parse_args()
    for seed, player in enumerate(options.players):
        check(player, seed, options.positions // len(options.players))


if __name__ == "__main__":
    main()
