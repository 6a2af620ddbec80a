"""Ratings: the Bradley-Terry fit, and a run's rating from the tester's job to the stored record."""
