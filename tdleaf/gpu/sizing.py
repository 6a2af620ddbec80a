"""Divides a card's free memory, and makes the self-play and the learner that share it."""

import numpy as np

from tdleaf.agents.learner import Learner
from tdleaf.agents.networks import parameters_of
from tdleaf.agents.schedule import Scheduled
from tdleaf.engine.memory import Array
from tdleaf.errors import InputError
from tdleaf.gpu.buffer import BYTES_PER_SAMPLE, CardBuffer
from tdleaf.gpu.card import Card, CardInfo
from tdleaf.gpu.descent import CardDescent, sample_bytes
from tdleaf.gpu.self_play import CardSelfPlay, game_bytes, setups_for

_GAMES_PER_MULTIPROCESSOR = 512
_USED_SHARE = 0.8  # of the free memory; the rest is for the desktop
_VECTORS = 10  # of the network's size: parameters, moments, weights and gradients, and old ones that wait to be freed


def games_and_slots(card: CardInfo, config: Scheduled, bytes_per_game: int) -> tuple[int, int]:
    """How many games to play at once, and how many samples to keep. Games get at most half of what learning leaves.

    All games may end in one launch. The ring has room for all their samples, so that no two threads write one slot.
    """
    learning = _VECTORS * 4 * parameters_of(config).size + config.batch_size * sample_bytes(config.hidden)
    samples_per_game = 2 * config.max_plies
    room = int(_USED_SHARE * card.free_bytes) - learning
    games = min(
        _GAMES_PER_MULTIPROCESSOR * card.multiprocessors,
        room // 2 // max(bytes_per_game, samples_per_game * BYTES_PER_SAMPLE),
    )
    if games < 1:
        raise InputError(f"The {card.name} has too little free memory. Lower hidden, king_buckets or batch_size.")
    return games, min(
        (room - games * bytes_per_game) // BYTES_PER_SAMPLE, max(config.buffer_size, games * samples_per_game)
    )


def self_play_and_learner(
    card: Card, config: Scheduled, generator: np.random.Generator, start_positions: Array | None
) -> tuple[CardSelfPlay, Learner]:
    games, slots = games_and_slots(card.info, config, sum(game_bytes(card)))
    buffer, setups = CardBuffer(card, slots), setups_for(config, generator, max(games, 1000), start_positions)
    learner = Learner(CardDescent(card, buffer, parameters_of(config), generator))
    return CardSelfPlay(card, buffer, games, setups, generator), learner
