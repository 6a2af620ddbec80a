"""Games between players: openings, clocks, matches, tournaments and test suites."""
