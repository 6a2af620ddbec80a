import numpy as np
import pytest
from support import ROOT, random_weights, self_play_of

from tdleaf.agents.rules import td_leaf
from tdleaf.agents.user_rules import check_arguments, load_rule
from tdleaf.config.settings import Config
from tdleaf.errors import InputError

CONFIG = Config(nodes=100, td_lambda=0.7, root_targets=False, varied_starts=0)


@pytest.fixture(scope="module")
def episode():
    weights = random_weights()
    return self_play_of("chess", weights, seed=1).play(weights, CONFIG, 200).episodes


def test_the_example_is_a_variant_of_td_leaf(episode):
    own, usual = load_rule(f"{ROOT}/examples/own_rule.py:rule")(episode, CONFIG), td_leaf(episode, CONFIG)
    assert (own.positions == usual.positions).all()
    assert 0 < np.abs(own.targets - usual.targets).mean() < 0.2


def test_a_rule_takes_arguments(episode):
    name = f"{ROOT}/examples/own_rule.py:rule"
    trusting = CONFIG.changed({"rule": name, "rule_args": {"blunder": 2}})
    assert load_rule(name)(episode, trusting).targets == pytest.approx(td_leaf(episode, CONFIG).targets, abs=1e-5)
    with pytest.raises(InputError, match=r"no argument 'blunders'\. Did you mean 'blunder'"):
        check_arguments(trusting.changed({"rule_args": {"blunders": 1}}))
    with pytest.raises(InputError, match="rule_args"):
        Config(rule_args={"blunder": 1})


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("None", "returned NoneType"),
        ("1 / 0", "raised ZeroDivisionError in line 4"),
        ("Samples(e.roots, e.values[1:], e.root_players)", "shaped"),
        ("Samples.from_values(e.roots[:, :2], e.root_players, e.values)", "not rows"),
        ("Samples.from_values(e.roots, e.root_players, e.values * float('nan'))", "not finite"),
        ("Samples.from_values(e.roots, e.root_players, e.values + 3)", "outside -1 to 1"),
        ("Samples.from_values(e.roots + 1, e.root_players, e.values)", "not among"),
    ],
)
def test_a_wrong_result_names_the_rule(episode, tmp_path, body, complaint):
    (tmp_path / "mine.py").write_text(f"from tdleaf import Samples\n\ndef wrong(e, config):\n    return {body}\n")
    with pytest.raises(InputError, match=f"The rule .*mine.py:wrong .*{complaint}"):
        load_rule(f"{tmp_path}/mine.py:wrong")(episode, CONFIG)


def test_a_function_that_no_other_process_could_find_is_refused_with_advice():
    with pytest.raises(InputError, match="Put it in a file"):
        Config(rule=lambda episode, config: None)
