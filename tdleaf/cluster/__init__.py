"""The distributed runtime: ps tasks, the graph and sessions that reach them, and the gate in front of them."""
