"""What a game must offer to be learned, and how games are found by name."""

import functools
import hashlib
import random
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from tdleaf.engine.memory import Array
from tdleaf.envs.chess.codec import pack_all
from tdleaf.envs.chess.game import Chess
from tdleaf.envs.open_spiel import open_spiel_game
from tdleaf.envs.small_games import ConnectFour, TicTacToe
from tdleaf.errors import InputError, suggest
from tdleaf.nn.weights import Weights
from tdleaf.system import user_code

BUILT_IN: dict[str, Callable[[], "Game"]] = {"chess": Chess, "tictactoe": TicTacToe, "connect4": ConnectFour}
_FINGERPRINT_STATES = 1500
_VIEWERS = ((0, 1), (1, 0))  # by the player to move


class Game(Protocol):
    """A finite game of two players, 0 and 1, with no chance and nothing hidden.

    States and moves can be any values. `str(state)` and `str(move)` are what people see.
    """

    feature_count: int

    def start(self) -> Any:
        """The first state."""

    def player(self, state: Any) -> int:
        """Who is to move. A player may move several times running."""

    def moves(self, state: Any) -> Sequence[Any]:
        """The legal moves: at least one, unless the game is over."""

    def play(self, state: Any, move: Any) -> Any:
        """The state after `move`. It leaves `state` as it was."""

    def result(self, state: Any) -> float | None:
        """None while the game goes on; then 1 if player 0 won, -1 if player 1 did, or 0."""

    def features(self, state: Any, player: int) -> Sequence[int]:
        """The facts that hold in `state` as `player` sees it, each a number below `feature_count`."""


def max_active(game: Game) -> int:
    """The most features that hold at once; a game can save memory by declaring it."""
    return int(getattr(game, "max_active", game.feature_count))


def feature_lists(game: Game, states: Sequence[Any]) -> Array:
    """[states, 2, max_active]: the features in the mover's view, and then in the other player's."""
    from tdleaf.engine.embedding import padded_lists

    views = [game.features(state, player) for state in states for player in _VIEWERS[game.player(state)]]
    lists, misfit = padded_lists(views, max_active(game), game.feature_count)
    if misfit >= 0:
        raise InputError(
            f"The game gave more features than max_active, or one outside 0 to {game.feature_count - 1}, "
            f"in the state {states[misfit // 2]!r}. Mend its features()."
        )
    return lists.reshape(len(states), 2, lists.shape[1])


def network_inputs(game: Game, weights: Weights, states: Sequence[Any]) -> Array:
    """In chess the network's architecture makes them. Other games have only their features."""
    return weights.chess_inputs(pack_all(states)) if isinstance(game, Chess) else feature_lists(game, states)


def sign(player: Any) -> Any:
    """Turns a value for player 0 into one for `player`, and back."""
    return 1 - 2 * player


def random_state(game: Game, plies: int, random_below: Callable[[int], Any], state: Any = None) -> Any:
    """The state after `plies` random moves from `state` or the start, or after fewer where one more would end it."""
    state = game.start() if state is None else state
    for _ in range(plies):
        moves = game.moves(state)
        after = game.play(state, moves[int(random_below(len(moves)))])
        if game.result(after) is not None:
            break
        state = after
    return state


def load_game(name: str) -> Game:
    """A built-in game, `openspiel:NAME`, `module:Class` (also from the working folder), or `path/to/file.py:Class`."""
    if name in BUILT_IN:
        return BUILT_IN[name]()
    if name.startswith(user_code.OPENSPIEL):
        return open_spiel_game(name.removeprefix(user_code.OPENSPIEL))
    if not user_code.is_user_code(name):
        raise InputError(f"There is no game {name!r}. {suggest(name, BUILT_IN)} Your own is named module:Class.")
    game_class = user_code.load(name, "game")
    try:
        game: Game = game_class()
    except Exception as error:
        raise InputError(f"Cannot load the game {name!r}: {type(error).__name__}: {error}") from error
    return game


def check_fingerprint(stored: str, name: str, owner: str) -> None:
    """`stored` is the fingerprint of the game that `owner` was trained on, or empty if that is not known."""
    if stored not in ("", fingerprint(name)):
        raise InputError(
            f"{owner} was trained on other rules or features than {name} has now. "
            "Give --game the file that it was trained with."
        )


@functools.cache
def fingerprint(name: str) -> str:
    """A hash of how a user's game behaves in seeded random play. Empty for a built-in game.

    It changes with the rules and the features, wherever their code is, and not with the order of the moves.
    """
    if name in BUILT_IN:
        return ""
    game, generator, digest = load_game(name), random.Random(0), hashlib.sha256()

    def facts(state: Any) -> str:
        if (result := game.result(state)) is not None:
            return repr(float(result))
        return repr([int(game.player(state)), *(sorted(map(int, game.features(state, player))) for player in (0, 1))])

    state, seen = game.start(), 0
    while seen < _FINGERPRINT_STATES:
        children = [game.play(state, move) for move in game.moves(state)]
        described = sorted(((facts(child), child) for child in children), key=lambda each: each[0])
        digest.update(repr([text for text, _ in described]).encode())
        seen += len(children)
        state = described[int(generator.random() * len(described))][1]
        if game.result(state) is not None:
            state = game.start()
    return digest.hexdigest()[:16]
