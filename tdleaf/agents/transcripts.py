"""Games as a rollout worker sends them. They stay in this small form until a learner opens them.

A transcript is a compressed table of columns. The reader fixes each column's type, so a sender chooses only numbers.
Reading makes sure that the games are safe to learn from. Whether they are true is found by playing some of them again.
"""

import zlib
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from tdleaf.agents.experience import MOST_TRANSCRIPT_POSITIONS, Games, Samples
from tdleaf.agents.self_play import TREE_NODES_PER_MOVE, chess_result, complete_chess_plies, plain_ply_type
from tdleaf.config.settings import Config
from tdleaf.engine import constants as c
from tdleaf.engine.facade import are_legal_positions, follow_games
from tdleaf.engine.memory import Array
from tdleaf.engine.state import PLY, RECORDED_PV
from tdleaf.envs.game import load_game

_ROUNDING = 1e-5  # CPUs differ in the last bit of tanh


class BadTranscript(Exception):
    """Its text says what an honest worker would not have sent."""


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise BadTranscript(fault)


def _within(values: Array, low: float, high: float) -> bool:
    """False for NaN too."""
    return bool(((values >= low) & (values <= high)).all())


def _require_rows(columns: Mapping[str, Array], rows: int, *names: str) -> None:
    _require(all(len(columns[name]) == rows for name in names), "columns of different lengths")


class Transcripts:
    """For any game. The transcript has all fields of each move, because only the game's code could make them again."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._game = load_game(config.game)
        self._has_rival = config.opponents == "peers"
        self._most_plies = (3 if self._has_rival else 1) * MOST_TRANSCRIPT_POSITIONS + config.max_plies
        rules = [config.member(index).rule for index in range(config.population)]
        self._tree_nodes_per_move = TREE_NODES_PER_MOVE if "tree_strap" in rules else 0
        self._position, own_types = self._own_types()
        tree_types = {"tree_lengths": "i4", "positions": self._position, "targets": "f4", "bounds": "i1"}
        self._types: dict[str, Any] = {"lengths": "i4"} | own_types | tree_types

    @property
    def most_bytes(self) -> int:
        """Of an honest transcript, compressed or not."""
        return 1024 + self._most_plies * (4 + self._tree_nodes_per_move) * (self._position.itemsize + 8)

    def _columns(self, games: Games) -> dict[str, Array]:
        common = {"lengths": games.lengths, "tree_lengths": games.tree_lengths}
        return common | self._own_columns(games) | vars(games.tree)

    def write(self, games: Games) -> bytes:
        columns = self._columns(games)
        table = {name: columns[name].astype(np.dtype(kind).base).tobytes() for name, kind in self._types.items()}
        return zlib.compress(msgspec.msgpack.encode(table))

    def read(self, transcript: bytes) -> Games:
        """Raises BadTranscript unless the games are well formed. Several threads may read at once."""
        try:
            data = zlib.decompressobj().decompress(transcript, self.most_bytes)
            table = msgspec.msgpack.decode(data, type=dict[str, bytes])
            columns = {name: np.frombuffer(table[name], kind) for name, kind in self._types.items()}
        except (zlib.error, msgspec.MsgspecError, ValueError, KeyError) as error:
            raise BadTranscript("a transcript that is cut short, too large or malformed") from error
        lengths, tree_lengths = columns["lengths"], columns["tree_lengths"]
        _require(_within(lengths, 1, self._config.max_plies), "a game with no move, or with too many")
        _require(0 < lengths.sum() <= self._most_plies, "no positions, or too many at once")
        _require_rows(columns, len(lengths), "tree_lengths")
        _require(_within(tree_lengths / lengths, 0, self._tree_nodes_per_move), "too many inner nodes")
        _require_rows(columns, tree_lengths.sum(), "positions", "targets", "bounds")
        _require(_within(columns["targets"], -1, 1) and _within(columns["bounds"], c.UPPER, c.EXACT), "a wrong target")
        self._require_positions(columns["positions"])
        tree = Samples(columns["positions"], columns["targets"], columns["bounds"])
        return self._games(columns, lengths=lengths, tree=tree, tree_lengths=tree_lengths)

    def are_the_same(self, games: Games, others: Games) -> bool:
        def agree(one: Array, other: Array) -> bool:
            if one.dtype.kind == "f" and one.shape == other.shape:
                return np.allclose(one, other, rtol=0, atol=_ROUNDING, equal_nan=True)
            return np.array_equal(one, other)

        return all(map(agree, self._columns(games).values(), self._columns(others).values()))

    def _own_types(self) -> tuple[np.dtype[Any], dict[str, Any]]:
        """The type of a position, and those of the columns that depend on the game."""
        ply = plain_ply_type(self._game)
        return ply["root"], {"results": "f4"} | {name: ply[name] for name in ply.names or ()}

    def _own_columns(self, games: Games) -> dict[str, Array]:
        return {"results": games.results} | {name: games.plies[name] for name in games.plies.dtype.names or ()}

    def _require_positions(self, positions: Array) -> None:
        _require(_within(positions, c.NO_FEATURE, self._game.feature_count - 1), "an unknown feature")

    def _games(self, columns: dict[str, Array], **common: Any) -> Games:
        plies, results = np.empty(columns["lengths"].sum(), plain_ply_type(self._game)), columns["results"]
        _require_rows(columns, len(columns["lengths"]), "results")
        _require(_within(results[~np.isnan(results)], -1, 1), "a value that is not from -1 to 1")
        for name in plies.dtype.names or ():
            _require_rows(columns, len(plies), name)
            plies[name] = column = columns[name]
            if column.ndim > 1:
                self._require_positions(column)
            elif column.dtype.kind == "f":
                _require(_within(column, -1, 1), "a value that is not from -1 to 1")
            else:
                _require(_within(column, 0, 1), "a flag that is neither 0 nor 1")
        _require(not plies["is_rivals"].all(), "no move of its own network")
        return Games(plies=plies, results=results, **common)


class ChessTranscripts(Transcripts):
    """A transcript has each game's start, and each search's line and scores. Making the moves gives all the rest."""

    def _own_types(self) -> tuple[np.dtype[Any], dict[str, Any]]:
        position = np.dtype(("i8", (c.PACKED_WORDS,)))
        by_ply = {"score": "i2", "static": "i2", "leaf_static": "u1", "random_moves": "i2", "line_lengths": "u1"}
        return position, {"starts": position, **by_ply, "lines": "i2"}

    def _own_columns(self, games: Games) -> dict[str, Array]:
        plies, lines = games.plies, games.plies["pv"]
        return {name: plies[name] for name in ("score", "static", "leaf_static")} | {
            "starts": plies["root"][np.cumsum(games.lengths) - games.lengths],
            "random_moves": np.where(plies["is_random"], plies["move"], c.NO_MOVE),
            "line_lengths": np.count_nonzero(lines, axis=1),
            "lines": lines[lines != c.NO_MOVE],
        }

    def _require_positions(self, positions: Array) -> None:
        _require(are_legal_positions(positions), "an illegal position")

    def _games(self, columns: dict[str, Array], **common: Any) -> Games:
        lengths, line_lengths = columns["lengths"], columns["line_lengths"]
        _require_rows(columns, len(lengths), "starts")
        _require_rows(columns, lengths.sum(), "score", "static", "leaf_static", "random_moves", "line_lengths")
        _require(_within(line_lengths, 1, RECORDED_PV), "a line with no move, or with too many")
        _require_rows(columns, int(line_lengths.sum()), "lines")
        self._require_positions(columns["starts"])

        plies = np.zeros(len(line_lengths), PLY)
        plies["pv"][np.arange(RECORDED_PV) < line_lengths[:, None]] = columns["lines"]
        plies["move"] = np.where(columns["random_moves"], columns["random_moves"], plies["pv"][:, 0])
        plies["score"], plies["static"] = columns["score"], columns["static"]
        plies["leaf_static"] = columns["leaf_static"] != 0
        statuses = follow_games(columns["starts"], lengths, plies)
        _require(statuses is not None, "an illegal move")
        results = chess_result(plies["side"][np.cumsum(lengths) - 1], statuses).astype(np.float32)
        return complete_chess_plies(Games(plies=plies, results=results, **common), self._has_rival)
