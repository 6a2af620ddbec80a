"""Learning and playing. `loop.py` is the loop of training, and `rules.py` holds TD-Leaf(λ)."""
