"""Ways to choose a move, behind the `Searcher` protocol."""
