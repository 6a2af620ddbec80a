"""A worker's, trainer's or tester's side of the cluster: heartbeat, pull and push."""
