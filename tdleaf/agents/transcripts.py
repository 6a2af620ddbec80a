"""Episodes as a rollout worker sends them, and the checks that a stranger's episodes must pass.

A transcript is a compressed table of columns. The reader fixes each column's type, so a sender chooses only numbers.
"""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from tdleaf.agents.episode import Episode, as_columns, from_columns, slices, tree_columns, trees_of
from tdleaf.agents.self_play import TREE_NODES_PER_MOVE, chess_episode, chess_result
from tdleaf.config.settings import Config
from tdleaf.engine import constants as c
from tdleaf.engine.facade import Engine, are_legal_positions
from tdleaf.engine.memory import Array, new_table
from tdleaf.engine.search_params import TRAINING
from tdleaf.engine.state import PLY, RECORDED_PV
from tdleaf.envs.game import load_game, max_active, sign
from tdleaf.nn.weights import Weights

TRANSCRIPT_POSITIONS = 4096  # the last game of a transcript may go past this
_TREE_TYPES = {"tree_lengths": "i4", "targets": "f4", "bounds": "i1"}
_CHECKED_LEAVES = 64
_VALUE_TOLERANCE = 0.01
_CENTIPAWN_TOLERANCE = 2


class BadTranscript(Exception):
    """Its text says what an honest worker would not have sent."""


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise BadTranscript(fault)


def _within(values: Array, low: float, high: float) -> bool:
    """False for NaN too."""
    return bool(((values >= low) & (values <= high)).all())


class Transcripts:
    """For any game. The transcript has each episode's own columns, because only the game's code could replay it."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._position = self._position_type()
        self._players = 2 if config.opponents == "peers" else 1
        self._most_plies = self._players * TRANSCRIPT_POSITIONS + config.max_plies
        rules = [config.member(index).rule for index in range(config.population)]
        self._tree_nodes_per_move = TREE_NODES_PER_MOVE if "tree_strap" in rules else 0

    @property
    def most_bytes(self) -> int:
        """Of an honest transcript, compressed or not."""
        return 1024 + self._most_plies * (4 + self._tree_nodes_per_move) * (self._position.itemsize + 8)

    def write(self, episodes: Sequence[Episode]) -> bytes:
        columns = self._columns(episodes)
        table = {name: columns[name].astype(np.dtype(kind).base).tobytes() for name, kind in self._types().items()}
        return zlib.compress(msgspec.msgpack.encode(table))

    def read(self, transcript: bytes, weights: Weights) -> list[Episode]:
        """Raises BadTranscript unless `weights` could have played these episodes."""
        try:
            data = zlib.decompressobj().decompress(transcript, self.most_bytes)
            table = msgspec.msgpack.decode(data, type=dict[str, bytes])
            columns = {name: np.frombuffer(table[name], kind) for name, kind in self._types().items()}
        except (zlib.error, msgspec.MsgspecError, ValueError, KeyError) as error:
            raise BadTranscript("a transcript that is cut short, too large or malformed") from error
        lengths, tree_lengths = columns["lengths"], columns["tree_lengths"]
        _require(_within(lengths, 1, self._config.max_plies), "a game with no move, or with too many")
        _require(0 < lengths.sum() <= self._most_plies, "no positions, or too many at once")
        _require(len(tree_lengths) == len(lengths), "columns of different lengths")
        _require(_within(tree_lengths / lengths, 0, self._tree_nodes_per_move), "too many inner nodes")
        self._require_rows(columns, tree_lengths.sum(), "positions", "targets", "bounds")
        _require(_within(columns["targets"], -1, 1) and _within(columns["bounds"], c.UPPER, c.EXACT), "a wrong target")
        self._require_positions(columns["positions"])
        return self._episodes(columns, weights)

    def _require_rows(self, columns: Mapping[str, Array], rows: int, *names: str) -> None:
        _require(all(len(columns[name]) == rows for name in names), "columns of different lengths")

    def _position_type(self) -> np.dtype[Any]:
        return np.dtype(("i2", (2, max_active(load_game(self._config.game)))))

    def _types(self) -> dict[str, Any]:
        return {
            **dict.fromkeys(("roots", "leaves", "positions"), self._position),
            **dict.fromkeys(("root_players", "leaf_players", "leaf_is_static", "root_is_quiet"), "i1"),
            **dict.fromkeys(("values", "static_values", "finals"), "f4"),
            "lengths": "i4",
            **_TREE_TYPES,
        }

    def _columns(self, episodes: Sequence[Episode]) -> dict[str, Array]:
        return as_columns(episodes)

    def _require_positions(self, positions: Array) -> None:
        _require(_within(positions, c.NO_FEATURE, load_game(self._config.game).feature_count - 1), "an unknown feature")

    def _episodes(self, columns: dict[str, Array], weights: Weights) -> list[Episode]:
        flags = ("root_players", "leaf_players", "leaf_is_static", "root_is_quiet")
        self._require_rows(columns, columns["lengths"].sum(), "roots", "leaves", "values", "static_values", *flags)
        self._require_rows(columns, len(columns["lengths"]), "finals")
        self._require_positions(columns["roots"])
        self._require_positions(columns["leaves"])
        _require(all(_within(columns[name], 0, 1) for name in flags), "a flag that is neither 0 nor 1")
        values = ("values", "static_values", "finals")
        _require(all(_within(columns[name], -1, 1) for name in values), "a value that is not from -1 to 1")
        rows = np.random.default_rng().permutation(np.flatnonzero(columns["leaf_is_static"]))[:_CHECKED_LEAVES]
        true_values = sign(columns["leaf_players"][rows]) * weights.values(columns["leaves"][rows])
        errors = np.abs(true_values - columns["values"][rows])
        _require(_within(errors, 0, _VALUE_TOLERANCE), "a score that is not the network's value of its leaf")
        return from_columns(columns | {name: columns[name] != 0 for name in ("leaf_is_static", "root_is_quiet")})


class ChessTranscripts(Transcripts):
    """A transcript has each game's start, and each search's line and score. Replaying it checks every leaf."""

    _engine: Engine | None = None

    def _position_type(self) -> np.dtype[Any]:
        return np.dtype(("i8", (c.PACKED_WORDS,)))

    def _types(self) -> dict[str, Any]:
        by_ply = {"scores": "i2", "leaf_is_static": "u1", "line_lengths": "u1", "moves": "i2"}
        return {"starts": self._position, "lengths": "i4", **by_ply, "positions": self._position, **_TREE_TYPES}

    def _columns(self, episodes: Sequence[Episode]) -> dict[str, Array]:
        games = [episode.plies for episode in episodes if episode.plies is not None]
        lines = np.concatenate([plies["pv"] for plies in games])
        return {
            "starts": np.array([plies["root"][0] for plies in games]),
            "lengths": np.array([len(plies) for plies in games]),
            "scores": np.concatenate([plies["score"] for plies in games]),
            "leaf_is_static": np.concatenate([plies["leaf_static"] for plies in games]),
            "line_lengths": np.count_nonzero(lines, axis=1),
            "moves": lines[lines != c.NO_MOVE],
        } | tree_columns(episodes)

    def _require_positions(self, positions: Array) -> None:
        _require(are_legal_positions(positions), "an illegal position")

    def _episodes(self, columns: dict[str, Array], weights: Weights) -> list[Episode]:
        line_lengths = columns["line_lengths"]
        self._require_rows(columns, len(columns["lengths"]), "starts")
        self._require_rows(columns, columns["lengths"].sum(), "scores", "leaf_is_static", "line_lengths")
        _require(_within(line_lengths, 1, RECORDED_PV), "a line with no move, or with too many")
        self._require_rows(columns, int(line_lengths.sum()), "moves")
        self._require_positions(columns["starts"])

        all_plies = np.zeros(len(line_lengths), PLY)
        all_plies["pv"][np.arange(RECORDED_PV) < line_lengths[:, None]] = columns["moves"]
        all_plies["leaf_static"] = columns["leaf_is_static"] != 0
        engine = self._engine = self._engine or Engine(weights, new_table(0), TRAINING)
        engine.set_network(weights, TRAINING)
        episodes = []
        for start, rows, tree in zip(columns["starts"], slices(columns["lengths"]), trees_of(columns), strict=True):
            plies = all_plies[rows]
            engine.set_position(start.copy())
            _require(engine.replay(plies), "an illegal move")
            errors = np.abs(plies["score"].astype(int) - columns["scores"][rows]) * plies["leaf_static"]
            is_true = errors[:: self._players].max() <= _CENTIPAWN_TOLERANCE
            _require(is_true, "a score that is not the network's value of its leaf")
            episodes.append(chess_episode(plies, chess_result(plies, engine.status()), tree, self._players))
        return episodes
