"""What to submit to a scheduler, as text."""
