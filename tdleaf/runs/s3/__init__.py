"""Runs in object storage. One is trained in a local staging folder, which a mirror copies to the store.

So an outage of the store never holds up training, and the mirror catches up when it ends.
"""
