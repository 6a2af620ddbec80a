"""Games: the protocol, chess, the small games, and positions to start from."""
