import sys

import pytest
from support import ROOT

import tdleaf
from tdleaf.envs.game import load_game
from tdleaf.envs.small_games import TicTacToe
from tdleaf.envs.trust import trusted_game
from tdleaf.evaluation.health import solve


@pytest.mark.parametrize("name", ["chess", "tictactoe", "connect4", f"{ROOT}/examples/nim.py:Nim"])
def test_the_games_pass_their_check(name, monkeypatch):
    monkeypatch.setattr("tdleaf.envs.checks._GAMES", 2 if name == "chess" else 30)
    assert tdleaf.check_game(load_game(name)) is None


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


def test_only_the_user_can_name_a_custom_game():
    with pytest.raises(tdleaf.Error, match="--game"):
        trusted_game("this:Game", None, "The chief")
    assert "this" not in sys.modules
    assert trusted_game("/there/nim.py:Nim", "here.nim:Nim", "The chief") == "here.nim:Nim"
