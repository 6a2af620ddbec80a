"""Learning and playing. `rules.py` holds TD-Leaf(λ); only `learner.py` and `explain.py` load TensorFlow."""
