"""The referee checks a volunteer's games by playing a random sample of them again."""

import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from tdleaf.agents import schedule
from tdleaf.agents.experience import Games
from tdleaf.agents.game_kinds import kind_of
from tdleaf.agents.networks import initial_parameters, parameters_of
from tdleaf.agents.transcripts import BadTranscript
from tdleaf.cluster.protocol import decode, encode
from tdleaf.config.settings import Config
from tdleaf.engine.memory import Array
from tdleaf.nn.weights import Weights

CHECKED_SHARE = 0.02
NEWCOMER_GAMES = 8  # so many must pass before any unchecked game is taken
_TRIAL_POSITIONS, _TRIAL_SECONDS = 300, 120
_secret_choices = random.SystemRandom()


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """All that a batch of games follows from."""

    seed: int
    first_game: int
    config: Config
    weights: Weights
    rival: Weights | None = None


@dataclass
class Record:
    """A volunteer's games that have passed, and the CPU time that they took here."""

    games: int = 0
    positions: int = 0
    seconds: float = 0


class Referee(threading.local):
    """Each thread that calls it has its own engine."""

    def __init__(self, config: Config, start_positions: Array | None) -> None:
        self._self_play = kind_of(config.game).self_play(0, start_positions)
        self._transcripts = kind_of(config.game).transcripts(config)

    def check(self, games: Games, conditions: Conditions, record: Record) -> None:
        """Raises BadTranscript at the first game that comes out otherwise."""
        usual_count = int(CHECKED_SHARE * len(games) + _secret_choices.random())
        count = min(max(usual_count, NEWCOMER_GAMES - record.games), len(games))
        for index in _secret_choices.sample(range(len(games)), count):
            started = time.thread_time()
            self._self_play.seed, self._self_play.next_game = conditions.seed, conditions.first_game + index
            again = self._self_play.play(conditions.weights, conditions.config, 1, conditions.rival)
            if not self._transcripts.are_the_same(games[index], again):
                raise BadTranscript("a game that does not follow from its seed")
            record.games += 1
            record.positions += again.positions
            record.seconds += time.thread_time() - started


def _trial_transcript(config: Config) -> bytes:
    """Many of the moves are random, so that the order of the game's `moves` matters."""
    config = schedule.scheduled(config.member(0), 0).changed({"depth": 1, "epsilon": 0.3, "opponents": "self"})
    kind, weights = kind_of(config.game), parameters_of(config).weights(initial_parameters(config, 0))
    self_play, transcripts = kind.self_play(0), []
    positions = 0
    while positions < _TRIAL_POSITIONS:
        games = self_play.play(weights, config, 1)
        transcripts.append(kind.transcripts(config).write(games))
        positions += games.positions
    return b"".join(transcripts)


def write_trial(folder: str) -> None:
    Path(folder, "games").write_bytes(_trial_transcript(decode(Path(folder, "config").read_bytes(), Config)))


def can_be_played_again(config: Config) -> bool:
    """Whether a new process, which hashes strings in another way, plays the same games of a user's `Game`."""
    hash_seed, modules = str(_secret_choices.randrange(1, 1 << 32)), os.pathsep.join(map(os.path.abspath, sys.path))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config").write_bytes(encode(config))
        command = [sys.executable, "-P", "-c", f"import sys, {__name__} as own; own.write_trial(sys.argv[1])", folder]
        environment = os.environ | {"PYTHONHASHSEED": hash_seed, "PYTHONPATH": modules}
        try:
            subprocess.run(command, env=environment, capture_output=True, timeout=_TRIAL_SECONDS, check=True)
        except subprocess.SubprocessError:
            return False
        return Path(folder, "games").read_bytes() == _trial_transcript(config)
