"""The fork server of `warm.py` imports this module."""

import warm

warm.preload()
