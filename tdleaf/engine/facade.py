"""The engine as Python sees it. Positions are packed (see `constants`), and must be legal."""

import dataclasses
import functools
import logging
import threading
from collections.abc import Sequence
from typing import Any

import filelock
import llvmlite.binding
import numpy as np

from tdleaf.engine import accumulator, games, search
from tdleaf.engine import constants as c
from tdleaf.engine import stack as line
from tdleaf.engine.cache import cache_folder
from tdleaf.engine.jit import build_entry_points
from tdleaf.engine.simd import ACTIVATION_ONE, LANES
from tdleaf.engine.state import MAX_TREE_NODES, PLY, UNSCORED, new_state
from tdleaf.errors import Error, InputError
from tdleaf.nn.weights import CENTIPAWNS_PER_LOGIT, INPUT_LIMIT, Array, Weights

_log = logging.getLogger(__name__)
_UNLIMITED = 1 << 62
_COMPILE_SECONDS = 900


@functools.cache
def prepare() -> None:
    """Loads the compiled engine, compiling it first if no process has yet."""
    done = cache_folder() / f"compiled-for-{llvmlite.binding.get_host_cpu_name()}"
    if not done.exists():
        _log.info("Compiling the chess engine for this CPU. This takes about a minute, once.")
    try:
        with filelock.FileLock(cache_folder() / "lock", timeout=_COMPILE_SECONDS):
            build_entry_points(line, accumulator, search, games)
            done.touch()
    except filelock.Timeout as error:
        raise Error(f"Another process is stuck compiling in {cache_folder()}. End it, and try again.") from error


def new_table(megabytes: float) -> Array:
    """A transposition table of at most this size. Engines on several threads may share one."""
    return np.zeros(1 << int(np.log2(max(megabytes * 2**20 / 8, 1))), np.int64)


class _Scratch(threading.local):
    @functools.cached_property
    def state(self) -> Any:
        return new_state()


_scratch = _Scratch()


def features(packed: Array) -> Array:
    """[positions, 4] packed positions -> the network's inputs, as `network` describes them."""
    prepare()
    lists = np.empty((len(packed), 2, c.MAX_PIECES + c.PATTERNS), np.int16)
    accumulator.list_features(_scratch.state, np.ascontiguousarray(packed), lists)
    return lists


class Engine:
    """One search thread's state: a network, a position with its past, and move histories."""

    def __init__(self, weights: Weights, table: Array, tuning: c.Tuning | None = None) -> None:
        prepare()
        self._state = state = new_state()
        self._table = table
        state["table_address"], state["table_mask"] = table.ctypes.data, len(table) - 1
        state["tuning"] = dataclasses.astuple(tuning or c.Tuning())
        self.listen_to(None)
        self.limit_nodes()
        self.set_weights(weights)

    def listen_to(self, stop_flag: Array | None) -> None:
        """Makes searches end as soon as another thread sets `stop_flag[0]`."""
        self._stop_flag = np.zeros(1, np.int64) if stop_flag is None else stop_flag
        self._state["stop_address"] = self._stop_flag.ctypes.data

    def set_weights(self, weights: Weights) -> None:
        """Quantises a network into the engine. The hidden layer is padded to whole vectors."""
        shape, tensors, state = weights.shape, weights.tensors, self._state
        if (shape.features, shape.max_active) != (c.FEATURES, c.MAX_PIECES) or shape.patterns not in (0, c.PATTERNS):
            raise InputError(f"A chess network has {c.FEATURES} features, and this one has {shape.features}.")
        hidden = state["hidden"] = -(-shape.hidden // LANES) * LANES

        def fill(name: str, rows: Array) -> None:
            padded = state[name][: len(rows) * hidden].reshape(len(rows), hidden)
            padded[:, : shape.hidden], padded[:, shape.hidden :] = np.rint(rows), 0

        fill("input", np.clip(tensors["input"], -INPUT_LIMIT, INPUT_LIMIT) * ACTIVATION_ONE)
        fill("hidden_bias", np.clip(tensors["hidden_bias"][None], -INPUT_LIMIT, INPUT_LIMIT) * ACTIVATION_ONE)
        output_step = max(float(np.abs(tensors["output"]).max()), 1e-3) / 127
        fill("output", tensors["output"].reshape(-1, shape.hidden) / output_step)
        fine = CENTIPAWNS_PER_LOGIT << accumulator.LINEAR_SHIFT
        state["output_scale"] = round(min(output_step, 1) * fine / ACTIVATION_ONE**2 * 2**accumulator.OUTPUT_SHIFT)
        state["output_bias"][: shape.buckets] = np.rint(np.clip(tensors["output_bias"], -1e3, 1e3) * fine)
        state["linear"] = np.rint(np.clip(tensors["linear"], -1e3, 1e3) * fine)
        state["has_patterns"] = shape.patterns > 0
        worths = np.rint(tensors["pattern"] * (CENTIPAWNS_PER_LOGIT << accumulator.PATTERN_SHIFT))
        state["pattern"][: shape.buckets, : shape.patterns] = np.clip(worths, -32767, 32767)
        state["bucket"] = shape.bucket(np.arange(c.MAX_PIECES + 1))
        state["frames"]["fresh"], state["frames"]["piece_score"] = False, UNSCORED

    def forget(self) -> None:
        """Clears the table and the histories, so that the next search depends on nothing before it."""
        self._table.fill(0)
        for name in ("quiet_history", "capture_history", "continuation", "corrections"):
            self._state[name].fill(0)
        self._state["frames"]["killer"], self._state["frames"]["cutoffs"] = c.NO_MOVE, 0
        self._state["age"] = 0

    def set_position(self, packed: Array, moves: Sequence[int] = ()) -> None:
        line.set_root(self._state, packed)
        for move in moves:
            self.push(move)

    def push(self, move: int) -> None:
        line.advance_root(self._state, move)

    def status(self) -> int:
        return line.game_status(self._state)

    def legal_moves(self) -> list[int]:
        self.status()
        root = self._state["frames"][0]
        return root["moves"][: root["count"]].tolist()

    def perft(self, depth: int) -> int:
        return line.perft(self._state, 0, min(depth, c.MAX_DEPTH))

    def evaluate(self) -> int:
        return accumulator.evaluate(self._state, 0)

    def wander(self, packed: Array, plies: int, seed: int) -> Array | None:
        """The position after random moves; None if the game ends, or if `packed` has a king en prise."""
        reached = np.empty(c.PACKED_WORDS, np.int64)
        self.set_position(packed)
        return reached if games.wander(self._state, plies, seed, reached) else None

    def limit_nodes(self, soft: int | None = None, hard: int | None = None) -> None:
        """No iteration starts past `soft` nodes, and any but the first is cut off at `hard`."""
        self._state["soft_nodes"] = min(soft or _UNLIMITED, _UNLIMITED)
        self._state["hard_nodes"] = min(hard or _UNLIMITED, _UNLIMITED)

    def begin_search(self) -> None:
        search.begin_search(self._state)

    def deepen(self, depth: int, banned: Sequence[int] = ()) -> bool:
        """Searches on to `depth` without the `banned` root moves, which must leave one. False if cut off."""
        self._state["banned_count"] = len(banned)
        self._state["banned"][: len(banned)] = banned
        search.deepen(self._state, min(depth, c.MAX_DEPTH))
        self._state["banned_count"] = 0
        return not self._state["stopped"]

    def resume_from(self, depth: int, score: int, pv: Sequence[int]) -> None:
        """Makes `deepen` go on from this result: each of several lines has its own."""
        state = self._state
        state["depth"], state["score"], state["pv_length"] = depth, score, len(pv)
        state["pv"][: len(pv)] = pv

    def __getitem__(self, name: str) -> int:
        """A figure of the search so far: `nodes`, `depth`, `score` or `best_nodes`."""
        return int(self._state[name])

    @property
    def pv(self) -> list[int]:
        return self._state["pv"][: self._state["pv_length"]].tolist()

    def describe_search(self) -> Any:
        """The last search as a `state.PLY` record."""
        ply = np.zeros(1, PLY)[0]
        games.describe_search(self._state, ply)
        return ply

    def keep_tree(self, keep: bool) -> None:
        """Starts a new log of inner nodes, or stops logging."""
        self._state["tree_count"], self._state["tree_limit"] = 0, MAX_TREE_NODES if keep else 0

    def tree(self) -> Array:
        return self._state["tree"][: self._state["tree_count"]].copy()

    def play(self, black: "Engine", depth: int, max_plies: int, decisive_score: int = c.INFINITE) -> Array:
        """Plays a game as White from the position that both engines hold. Returns `state.PLY` records."""
        plies = np.empty(max_plies, PLY)
        depth = min(depth, c.MAX_DEPTH)
        return plies[: games.play_game(self._state, black._state, black is self, depth, decisive_score, plies)]
