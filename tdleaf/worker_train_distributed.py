"""A worker: pulls the global network, plays itself, and pushes gradients, or in replay mode episodes.

It serves each network of a population in turn. While it plays one round of games, a second thread pushes the round
before. That thread's results are taken at fixed points, never whenever they arrive, so a lone worker repeats itself.
"""

import collections
import itertools
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from tdleaf.agents.episode import Episode, Samples, encode_episodes
from tdleaf.agents.self_play import new_self_play
from tdleaf.cluster.client.cluster_client import ClusterClient
from tdleaf.cluster.client.gradient_pusher import GradientPusher
from tdleaf.cluster.client.network_client import NetworkClient, Tally
from tdleaf.cluster.protocol import Outcome, ProcessConfig
from tdleaf.cluster.ps.environment import release_memory
from tdleaf.engine.memory import Array
from tdleaf.nn.weights import Weights
from tdleaf.runs.counters import Counters
from tdleaf.runs.start_positions import decode_start_positions
from tdleaf.system.waiting import IdleMeter

_MESSAGE_POSITIONS = 1024
_MAX_UNCOUNTED_POSITIONS = 1 << 14
_MAX_UNCOUNTED_SECONDS = 3  # slow games are counted before they have earned a batch
_RELEASE_SECONDS = 60
_START_POSITIONS_SECONDS = 900
_EARLIER_SELVES, _EARLIER_SPACING = 8, 1.2


def run_worker(process: ProcessConfig) -> None:
    """Ends only through its `ClusterClient`."""
    sys.setswitchinterval(0.0005)  # else games in plain Python keep the pushing thread waiting
    cluster = ClusterClient(process, "worker")
    actors = _new_actors(cluster)
    background, idle = ThreadPoolExecutor(1), IdleMeter()
    under_way: tuple[Actor, Future[Reply]] | None = None
    released_at = time.monotonic()

    for actor in itertools.cycle(actors):
        played = actor.play_round([peer.weights for peer in actors if peer is not actor])
        if under_way:
            sender, exchange = under_way
            sender.take_reply(idle.wait_for(exchange), idle.share)
        under_way = actor, background.submit(actor.push_and_pull, played, actor.draw_batch())

        if process.is_crowded or time.monotonic() - released_at > _RELEASE_SECONDS:
            released_at = time.monotonic()
            release_memory()


@dataclass
class Round:
    """Games that were all played with the weights of `pulled_at`."""

    pulled_at: Counters
    episodes: list[Episode] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)


@dataclass(frozen=True)
class Reply:
    outcome: Outcome
    newer_weights: Weights | None


class Actor:
    """One network, as this worker plays it. In replay mode it has no pusher."""

    def __init__(self, network: NetworkClient, start_positions: Array | None, generator: np.random.Generator) -> None:
        self._network = network
        self._generator = generator
        self._self_play = new_self_play(network.cluster.config.game, start_positions)
        self._earlier_selves: collections.deque[tuple[int, Weights]] = collections.deque(maxlen=_EARLIER_SELVES)
        self._adopt(network.pull_average())
        self._pusher = GradientPusher(network, generator) if self._config.mode == "gradients" else None

    def _adopt(self, weights: Weights) -> None:
        self.weights = weights
        self._pulled_at = self._network.counters
        self._config = self._network.scheduled_config()
        self._progress = self._network.cluster.orders.progress
        if self._config.opponents == "self":
            self._self_play.set_weights(weights)
        elif not self._earlier_selves or self._pulled_at.updates > _EARLIER_SPACING * self._earlier_selves[-1][0]:
            self._earlier_selves.append((self._pulled_at.updates, weights))

    def _has_enough(self, played: Round) -> bool:
        if self._pusher:
            return self._pusher.is_due or played.tally.counts.positions >= _MAX_UNCOUNTED_POSITIONS
        return played.tally.counts.positions >= _MESSAGE_POSITIONS

    def play_round(self, peers: list[Weights]) -> Round:
        """Plays until there is enough to send."""
        if self._config.opponents != "self":
            rivals = peers if self._config.opponents == "peers" else [weights for _, weights in self._earlier_selves]
            self._self_play.set_weights(self.weights, rivals[self._generator.integers(len(rivals))])
        played = Round(self._pulled_at)
        deadline = time.monotonic() + _MAX_UNCOUNTED_SECONDS
        while not self._has_enough(played) and time.monotonic() < deadline:
            started = time.thread_time()
            episode = self._self_play.play(self._config, self._generator, self._progress)
            played.tally.counts.search_us += round(1e6 * (time.thread_time() - started))
            played.tally.add_episode(episode)
            if self._pusher:
                self._pusher.add(episode)
            else:
                played.episodes.append(episode)
        return played

    def draw_batch(self) -> Samples | None:
        return self._pusher.draw() if self._pusher and self._pusher.is_due else None

    def push_and_pull(self, played: Round, batch: Samples | None) -> Reply:
        """Runs in the second thread."""
        network = self._network
        if not self._pusher:
            message = encode_episodes(played.episodes, played.pulled_at.updates, played.pulled_at.generation)
            outcome = network.send_episodes(message, played.tally)
        elif batch is None:
            outcome = network.count(played.tally)
        else:
            outcome = self._pusher.push(batch, played.tally)
        newer_weights = self._pusher.weights_to_play() if self._pusher else None
        if not newer_weights and network.is_worth_a_pull(self._pulled_at):
            newer_weights = network.pull_average()
        return Reply(outcome, newer_weights)

    def take_reply(self, reply: Reply, idle_share: float) -> None:
        if self._pusher:
            self._pusher.settle(reply.outcome, idle_share)
        if reply.newer_weights:
            self._adopt(reply.newer_weights)
        if reply.outcome == Outcome.CLOSED:  # leave the cores to the last rating
            time.sleep(1)


def _new_actors(cluster: ClusterClient) -> list[Actor]:
    seeds = cluster.join().spawn(cluster.config.population)
    encoded = cluster.call(lambda ps: ps.run(ps.member.start_positions, seconds=_START_POSITIONS_SECONDS))
    start_positions = decode_start_positions(encoded)
    return [
        Actor(NetworkClient(cluster, index), start_positions, np.random.default_rng(seed))
        for index, seed in enumerate(seeds)
    ]
