"""Stored runs: their folders, checkpoints and metrics, on disk or in object storage."""
