"""The engine as Python sees it. Positions are packed (see `constants`), and must be legal."""

import functools
import hashlib
import logging
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import filelock
import numpy as np
from numba.core.registry import cpu_target

from tdleaf.engine import constants as c
from tdleaf.engine import games, replaying, search, stack
from tdleaf.engine.cache import cache_folder
from tdleaf.engine.jit import build_entry_points
from tdleaf.engine.memory import BUCKET_BYTES, Array, new_table
from tdleaf.engine.networks import accumulators, attack_states, dispatch, two_view_screlu
from tdleaf.engine.quantised import Quantised
from tdleaf.engine.search_params import TRAINING, SearchParams
from tdleaf.engine.state import CERTAIN, MAX_TREE_NODES, PLY, StateHandle
from tdleaf.errors import Error

_log = logging.getLogger(__name__)
_UNLIMITED = 1 << 62
_COMPILE_SECONDS = 900


class Network(Protocol):
    @property
    def quantised(self) -> Quantised: ...


def _compiled_mark() -> Path:
    """Named for all that Numba's cache goes by: the CPU's name and the features that are in use."""
    target = repr(cpu_target.target_context.codegen().magic_tuple())
    return cache_folder() / f"compiled-for-{hashlib.sha256(target.encode()).hexdigest()[:16]}"


def is_compiled() -> bool:
    """Whether `prepare` has only to load the engine, which takes about a second."""
    return _compiled_mark().exists()


@functools.cache
def prepare() -> None:
    """Loads the compiled engine, compiling it first if no process has yet."""
    if not is_compiled():
        _log.info("Compiling the chess engine for this CPU. This takes about a minute, once.")
    try:
        with filelock.FileLock(cache_folder() / "lock", timeout=_COMPILE_SECONDS):
            build_entry_points(stack, accumulators, two_view_screlu, attack_states, dispatch, search, games, replaying)
            _compiled_mark().touch()
    except filelock.Timeout as error:
        raise Error(f"Another process is stuck compiling in {cache_folder()}. End it, and try again.") from error


class _Scratch(threading.local):
    @functools.cached_property
    def state(self) -> StateHandle:
        return StateHandle()


_scratch = _Scratch()


def list_inputs(kernel: Callable[..., None], packed: Array, columns: int, *arguments: Any) -> Array:
    """[positions, 2, columns]: what an architecture's `kernel` makes of packed positions."""
    prepare()
    inputs = np.empty((len(packed), 2, columns), np.int16)
    kernel(_scratch.state, np.ascontiguousarray(packed), inputs, *arguments)
    return inputs


def are_legal_positions(packed: Array) -> bool:
    """The one function that is safe to call on any rows of four words."""
    prepare()
    return replaying.are_legal_positions(_scratch.state, np.array(packed, order="C"))


def follow_games(starts: Array, lengths: Array, plies: Array) -> Array | None:
    """Fills in `state.PLY` records from their lines and moves. Returns each game's last status, or None if illegal."""
    prepare()
    statuses = np.empty(len(starts), np.int64)
    is_legal = replaying.follow_games(_scratch.state, starts.copy(), lengths.astype(np.int64), plies, statuses)
    return statuses if is_legal else None


class Engine:
    """One search thread's state: a network, a position with its past, and move histories."""

    def __init__(self, network: Network, table: Array, params: SearchParams) -> None:
        prepare()
        self._handle = StateHandle()
        self._state = self._handle.fields
        self._table = table
        self._state["table_address"] = table.ctypes.data
        self._state["table_buckets"] = len(table) // BUCKET_BYTES
        self.listen_to(None)
        self.set_limits()
        self.set_network(network, params)

    def listen_to(self, stop_flag: Array | None) -> None:
        """Makes searches end as soon as another thread sets `stop_flag[0]`."""
        self._stop_flag = np.zeros(1, np.int64) if stop_flag is None else stop_flag
        self._state["stop_address"] = self._stop_flag.ctypes.data

    def set_network(self, network: Network, params: SearchParams) -> None:
        """The table holds the old network's scores until `forget`."""
        self._network = quantised = network.quantised  # the state has only its addresses
        self._state["network_address"] = quantised.memory.ctypes.data
        self._state["rows_address"] = quantised.rows.ctypes.data
        self._state["rows_size"] = quantised.rows.size
        self._state["cached_boards"] = 0
        self.set_params(params)
        self._state["frames"]["fresh"] = False
        self._state["frames"]["score_begun"] = False

    def set_params(self, params: SearchParams) -> None:
        self._state["params"] = tuple(vars(params).values())

    def forget(self, table_too: bool = True) -> None:
        """Clears the table and the histories, so that the next search depends on nothing before it."""
        if table_too:
            self._table.fill(0)
        for name in ("butterfly", "captures", "continuation", "corrections"):
            self._state[name].view(np.uint8).fill(0)  # NumPy clears bytes faster than wider numbers
        self._state["frames"]["killer"] = c.NO_MOVE
        self._state["frames"]["cutoffs"] = 0
        self._state["age"] = 0
        self._state["pattern_tempo"] = 0

    def set_position(self, packed: Array, moves: Sequence[int] = ()) -> None:
        stack.set_root(self._handle, packed)
        for move in moves:
            self.push(move)

    def push(self, move: int) -> None:
        stack.advance_root(self._handle, move)

    def status(self) -> int:
        return stack.game_status(self._handle)

    def halfmoves(self) -> int:
        """Since the last capture or pawn move."""
        return int(self._state["frames"][0]["position"]["halfmoves"])

    def legal_moves(self) -> list[int]:
        self.status()
        root = self._state["frames"][0]
        return root["moves"][: root["count"]].tolist()

    def perft(self, depth: int) -> int:
        return stack.perft(self._handle, 0, min(depth, c.MAX_DEPTH))

    def evaluate(self) -> int:
        return dispatch.evaluate(self._handle, 0)

    def set_randomness(self, seed: int, random_move_chance: float = 0) -> None:
        """The seed is for `wander`, and for the random moves of `play`."""
        self._state["random_state"] = seed
        self._state["random_move_chance"] = round(random_move_chance * CERTAIN)

    def wander(self, packed: Array, plies: int) -> Array | None:
        """The position after random moves; None if the game ends, or if `packed` has a king en prise."""
        reached = np.empty(c.PACKED_WORDS, np.int64)
        self.set_position(packed)
        return reached if games.wander(self._handle, plies, reached) else None

    def walk_from(self, starts: Array, steps: int) -> tuple[Array, Array]:
        """Up to `steps` quiet positions near each start, and their scores for the side to move."""
        reached, scores = (
            np.empty((steps * len(starts), c.PACKED_WORDS), np.int64),
            np.empty(steps * len(starts), np.int64),
        )
        count = games.walk_from(self._handle, np.ascontiguousarray(starts), steps, reached, scores)
        return reached[:count], scores[:count]

    def set_limits(
        self, soft_nodes: int | None = None, hard_nodes: int | None = None, depth: int | None = None
    ) -> None:
        """No iteration starts past `soft_nodes`, and any but the first is cut off at `hard_nodes`.

        `depth` is for the moves of `play`.
        """
        self._state["soft_nodes"] = min(soft_nodes or _UNLIMITED, _UNLIMITED)
        self._state["hard_nodes"] = min(hard_nodes or _UNLIMITED, _UNLIMITED)
        self._state["game_depth"] = min(depth or c.MAX_DEPTH, c.MAX_DEPTH)

    def begin_search(self) -> None:
        search.begin_search(self._handle)

    def deepen(self, depth: int, banned: Sequence[int] = ()) -> bool:
        """Searches on to `depth` without the `banned` root moves, which must leave one. False if cut off."""
        self._state["banned_count"] = len(banned)
        self._state["banned"][: len(banned)] = banned
        search.deepen(self._handle, min(depth, c.MAX_DEPTH))
        self._state["banned_count"] = 0
        return not self._state["stopped"]

    def resume_from(self, depth: int, score: int, pv: Sequence[int]) -> None:
        """Makes `deepen` go on from this result: each of several lines has its own."""
        self._state["depth"] = depth
        self._state["score"] = score
        self._state["is_lower_bound"] = False
        self._state["pv_length"] = len(pv)
        self._state["pv"][: len(pv)] = pv

    def __getitem__(self, name: str) -> int:
        """A figure of the search so far: `nodes`, `depth`, `score`, `is_lower_bound` or `best_nodes`."""
        return int(self._state[name])

    @property
    def pv(self) -> list[int]:
        return self._state["pv"][: self._state["pv_length"]].tolist()

    def describe_search(self) -> Any:
        """The last search as a `state.PLY` record."""
        ply = np.zeros(1, PLY)[0]
        games.describe_search(self._handle, ply)
        return ply

    def keep_tree(self, keep: bool) -> None:
        """Starts a new sample of inner nodes, or stops taking one."""
        self._state["keeps_tree"] = keep
        self._state["tree_seen"] = 0

    def tree(self) -> Array:
        return self._state["tree"][: min(self._state["tree_seen"], MAX_TREE_NODES)].copy()

    def play(self, black: "Engine", max_plies: int, decisive_score: int = c.INFINITE) -> Array:
        """Plays a game as White from the position that both engines hold. Returns `state.PLY` records."""
        plies = np.empty(max_plies, PLY)
        return plies[: games.play_game(self._handle, black._handle, black is self, decisive_score, plies)]


def scores_of(network: Network, packed: Array) -> Array:
    """The network's centipawns for the side to move, in each position."""
    scores = np.empty(len(packed), np.int64)
    games.score_positions(Engine(network, new_table(0), TRAINING)._handle, np.ascontiguousarray(packed), scores)
    return scores
