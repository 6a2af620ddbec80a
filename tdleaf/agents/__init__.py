"""Learning and playing. `self_play.py` plays games, `rules.py` holds TD-Leaf(λ), and `learner.py` makes gradients."""
