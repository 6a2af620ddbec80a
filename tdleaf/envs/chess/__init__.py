"""Chess: its rules, the engine's encoding, and files of positions and games."""
