"""The reception's desk, with a list where the ps's queue would be."""

import asyncio
import socket
import zlib

import numpy as np
import pytest
import safetensors.numpy
from support import random_weights, self_play_of

from tdleaf.agents import schedule
from tdleaf.agents.game_kinds import kind_of
from tdleaf.cluster.protocol import Outcome
from tdleaf.cluster.rollouts import calls, desk
from tdleaf.cluster.trust import trusted_start_positions, trusted_weights
from tdleaf.config.settings import Config
from tdleaf.errors import InputError
from tdleaf.nn.weights_file import encode_weights
from tdleaf.runs.counters import Counters

CONFIG, WEIGHTS = schedule.scheduled(schedule.for_new_run(Config()), 0), random_weights()
ADA = calls.Guest("hash", "Ada", is_volunteer=True)


class Queue(list):
    def __init__(self, claimed_nodes=70):
        edition = calls.Edition(7, zlib.compress(encode_weights(WEIGHTS)), CONFIG.changed({"nodes": claimed_nodes}))
        self.published = desk.Published(edition, WEIGHTS, Counters())

    def latest(self):
        return self.published

    def enqueue(self, episodes, played_by, cpu_us, size_bytes):
        self.append((sum(map(len, episodes)), cpu_us))
        return Outcome.ACCEPTED


def replies(reception, guest, *sent):
    async def visit():
        ours, theirs = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
        serving = asyncio.create_task(reception.serve(*theirs))
        await calls.write(ours, guest)
        heard = []
        for call in sent:
            await calls.write(ours, call)
            heard.append(await calls.read(ours, calls.Edition | calls.Receipt | calls.Refusal))
        serving.cancel()
        return heard

    return asyncio.run(visit())


@pytest.fixture(scope="module")
def transcript():
    return kind_of("chess").transcripts(CONFIG).write(self_play_of("chess", WEIGHTS).play(WEIGHTS, CONFIG, 500))


def test_a_host_that_fails_once_is_set_aside_alone_and_named(transcript, caplog):
    reception = desk.Desk(CONFIG, [queue := Queue()], None)
    good, claims_other_weights = (calls.SendEpisodes(0, edition, transcript, 10**15) for edition in (7, 8))
    *_, receipt, refusal = replies(reception, ADA, calls.AskWeights(0), good, claims_other_weights)
    assert (receipt, refusal.reason) == (calls.Receipt(False), "episodes of a network that it was not given")
    assert replies(reception, ADA, calls.AskWeights(0)) == [refusal]
    assert caplog.text.count("Set Ada aside") == 1
    assert replies(reception, calls.Guest("launch", "a host"), calls.AskWeights(0), good)[1] == receipt
    assert reception.credits == {"Ada": queue[0][0]} and len(queue) == 2
    assert queue[0][1] < 10**9  # no more CPU time is believed than has passed


def test_a_volunteer_is_slowed_to_what_a_large_host_could_play(transcript, monkeypatch):
    async def sleep(seconds):
        slept.append(seconds)

    slept, reception = [], desk.Desk(CONFIG, [queue := Queue(claimed_nodes=10**8)], None)
    monkeypatch.setattr(desk.asyncio, "sleep", sleep)
    for _ in range(2):  # a new connection gets no new allowance
        replies(reception, ADA, calls.AskWeights(0), calls.SendEpisodes(0, 7, transcript, 0))
    assert max(slept) == pytest.approx(2 * queue[0][0] / 10, rel=0.3)


def test_a_volunteer_checks_what_the_chief_sends_before_a_kernel_sees_it():
    with pytest.raises(InputError, match="another game"):
        trusted_weights(encode_weights(WEIGHTS), "connect4", "It")
    for positions in (np.full((1, 4), -1), np.zeros((2, 5), np.int64), np.zeros((0, 4), np.int64)):
        with pytest.raises(InputError, match="not legal"):
            trusted_start_positions(safetensors.numpy.save({"positions": positions}), "It")
