"""The chief's side of the cluster: the fleet, rating jobs, checkpoints and the run's log."""
