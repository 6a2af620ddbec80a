"""Measuring strength: players, matches, suites, and the ratings of a run's snapshots."""
