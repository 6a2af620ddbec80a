import tracemalloc

import numpy as np
import pytest
from support import ROOT

import tdleaf
from tdleaf.envs.game import fingerprint, load_game
from tdleaf.envs.small_games import TicTacToe
from tdleaf.nn.architectures import two_view_screlu
from tdleaf.nn.weights import Weights
from tdleaf.ratings.health import solve

OPEN_SPIEL = [f"openspiel:{name}" for name in ("othello", "breakthrough(rows=6,columns=6)", "oware", "dots_and_boxes")]


@pytest.mark.parametrize("name", ["chess", "tictactoe", "connect4", f"{ROOT}/examples/nim.py:Nim", *OPEN_SPIEL])
def test_the_games_pass_their_check(name, monkeypatch):
    monkeypatch.setattr("tdleaf.envs.checks._GAMES", 2 if name in ("chess", *OPEN_SPIEL) else 30)
    assert tdleaf.check_game(load_game(name)) is None


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("backgammon", "has chance"),
        ("phantom_ttt", "hides information"),
        ("oshi_zumo", "simultaneous moves"),
        ("morpion_solitaire", "for 1 player"),
        ("breakthrough(rowz=6)", "Check its parameters"),
        ("efg_game(filename=/etc/passwd)", "would read a file"),
    ],
)
def test_an_open_spiel_game_that_does_not_fit_is_refused_with_the_reason(name, reason):
    with pytest.raises(tdleaf.Error, match=reason):
        load_game(f"openspiel:{name}")


def test_an_open_spiel_game_is_learned_and_played_by_a_function(run, tmp_path):
    game = "openspiel:breakthrough(rows=6,columns=6)"
    run("train", "r", "--game", game, "--positions", 10_000, "--workers", 1, "--testers", 0)
    player, generator = tdleaf.load(tmp_path / "log" / "r"), np.random.default_rng(0)
    result = tdleaf.match(player, lambda state: generator.choice(state.legal_actions()), games=40, depth=1)
    assert result["wins"] >= 36


def test_tictactoe_is_a_draw_with_its_known_number_of_states():
    values = solve(TicTacToe())
    assert (len(values), values[TicTacToe().start()]) == (4520, 0)


@pytest.mark.parametrize(
    ("columns", "result"),
    [("1212121", 1), ("1122337", None), ("4556677", None), ("51627", None), ("12233434474", 1), ("17176757", -1)],
)
def test_connect_four_lines(columns, result):
    state = (game := load_game("connect4")).start()
    for column in columns:
        state = game.play(state, int(column))
    assert game.result(state) == result


@pytest.mark.parametrize(
    ("broken", "complaint"),
    [
        ({"features": lambda self, state, player: [99]}, "from 0 to 17"),
        ({"features": lambda self, state, player: [1, 1]}, "twice"),
        ({"play": lambda self, state, move: state}, "new state"),
        ({"moves": lambda self, state: []}, "moves.. is empty"),
        ({"moves": lambda self, state: 1 / 0}, "moves.. raised ZeroDivisionError"),
        ({"player": lambda self, state: -1}, "0 or 1"),
        ({"result": lambda self, state: "X" if state.filled else None}, "from -1 to 1"),
        ({"start": None}, "start.. is missing"),
    ],
)
def test_the_check_names_what_is_wrong(broken, complaint):
    with pytest.raises(tdleaf.Error, match=complaint):
        tdleaf.check_game(type("Broken", (TicTacToe,), broken))


def test_two_files_of_one_name_are_two_games(tmp_path):
    source = (ROOT / "examples" / "nim.py").read_text()
    for folder, text in {
        "a": source,
        "b": source.replace("(3, 4, 5)", "(3, 5, 5)"),
        "c": f"# a copy\n{source}",
    }.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "mygame.py").write_text(text)
    a, b, c = (f"{tmp_path}/{folder}/mygame.py:Nim" for folder in "abc")
    assert [load_game(name).start().heaps for name in (a, b)] == [(3, 4, 5), (3, 5, 5)]
    assert fingerprint(a) == fingerprint(c) != fingerprint(b)


def test_a_game_without_max_active_is_valued_in_bounded_memory():
    shape = two_view_screlu.PatternShape(features=1 << 14, max_active=1 << 14, hidden=64, buckets=1, patterns=0)
    tensors = {name: np.ones(size, np.float32) for name, size in two_view_screlu.tensors(shape).items()}
    weights = Weights(game="any", architecture=two_view_screlu.ARCHITECTURE, shape=shape, tensors=tensors)
    inputs = np.broadcast_to(np.arange(1 << 14, dtype=np.int16), (100, 2, 1 << 14))
    tracemalloc.start()
    try:
        weights.values(inputs)
        assert tracemalloc.get_traced_memory()[1] < 100e6  # all rows at once would take 840 MB
    finally:
        tracemalloc.stop()
