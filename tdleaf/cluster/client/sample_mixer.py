"""Trades a learner's new samples for other learners', through a pool on the ps.

In a large fleet, a learner's own buffer has only a few dozen games. A game's samples all err the same way, so its
gradients would be noisy. Adam shortens its steps to match, while weight decay keeps its pace, so less is learned.
"""

import numpy as np

from tdleaf.agents.episode import Samples, decode_samples, encode_samples
from tdleaf.cluster.client.network_client import NetworkClient, Tally
from tdleaf.cluster.ps.variables import POOL_SLOTS

MIN_LEARNERS = 5  # fewer have games enough of their own
_PARCELS = 32  # in a trade; each comes from another push
_SLOTS_PER_LEARNER = 16


def traded(network: NetworkClient, samples: Samples, generator: np.random.Generator, tally: Tally) -> Samples:
    """Where a slot of the pool is still empty, the learner keeps its own parcel too."""
    parcels = [samples[part] for part in np.array_split(generator.permutation(len(samples)), _PARCELS)]
    in_use = int(np.clip(_SLOTS_PER_LEARNER * network.cluster.orders.learners, _PARCELS, POOL_SLOTS))
    sent = [encode_samples(parcel) for parcel in parcels]
    received = network.trade(generator.choice(in_use, _PARCELS, replace=False), sent)
    tally.counts.bytes += sum(map(len, [*sent, *received]))
    return Samples.joined([decode_samples(data) if data else own for data, own in zip(received, parcels, strict=True)])
