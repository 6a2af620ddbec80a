"""The memory in which a host's learners pull and push as one, with real processes."""

import os
import signal

import numpy as np
import pytest
from support import eventually

from tdleaf.cluster.host_copy import HostCopy, Version
from tdleaf.runs.counters import Counters
from tdleaf.system.processes import CONTEXT

SIZE = 600_000  # several stripes


def version(update, generation=7):
    return Version(np.array([update, update + 1]), np.array([generation] * 2))


def in_child(work):
    (child := CONTEXT.Process(target=work)).start()
    return child


def test_nothing_is_lost_while_many_add_and_one_sends():
    host, total, gradients, positions = HostCopy(SIZE, 2), np.zeros(SIZE), 0, 0

    def learn():
        for _ in range(50):
            host.add_gradient(np.ones(SIZE, np.float32), version(3))
            host.add_counts(Counters(positions=10))

    learners = [in_child(learn) for _ in range(4)]
    is_last = False
    while not is_last:
        is_last = not any(learner.is_alive() for learner in learners)
        header, vector = host.message()
        assert header["summed_updates"].tolist() == [3 * header["gradients"], 4 * header["gradients"]]
        total += vector if header["gradients"] else 0
        gradients += header["gradients"]
        positions += Counters.from_row(header["counts"]).positions
        host.store_receipt(header["id"], Counters(), is_closed=False)
    assert (set(total), gradients, positions) == ({200}, 200, 2000)


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_another_learner_sends_the_message_of_one_that_is_killed_or_suspended(fault):
    host, sent_id = HostCopy(SIZE, 2), CONTEXT.RawValue("q")
    host.add_gradient(np.full(SIZE, 5, np.float32), version(0))

    def send_and_fail():
        assert host.take_line()
        sent_id.value = host.message()[0]["id"]
        host._lock.acquire()
        os.kill(os.getpid(), fault)

    sender = in_child(send_and_fail)
    try:
        eventually(lambda: sent_id.value)
        host.add_gradient(np.ones(SIZE, np.float32), version(0))
        eventually(host.take_line)
    finally:
        sender.kill()
    header, vector = host.message()
    assert (header["id"], set(vector), host.waiting_gradients) == (sent_id.value, {5}, 1)


def test_the_line_of_a_running_learner_is_never_taken(monkeypatch):
    monkeypatch.setattr("tdleaf.cluster.host_copy._LINE_SECONDS", 0)
    host = HostCopy(1, 2)
    assert [host.take_line(), host.take_line(), host.free_line(), host.take_line()] == [True, False, None, True]


def test_a_sum_of_two_generations_belongs_to_neither():
    host = HostCopy(1, 2)
    for generation in (7, 8, 8):
        host.add_gradient(np.ones(1), version(0, generation))
    assert host.message()[0]["generations"].tolist() == [-1, -1]


def test_a_round_is_pushed_after_its_last_gradient_and_the_next_opens_with_the_reply():
    host = HostCopy(1, 2)
    host._shared["gradient_seconds"] = host._shared["batch_seconds"] = 1000
    assert host.join_round() and host.join_round()
    host.add_gradient(np.ones(1), version(0))
    assert (host.join_round(), host.take_line()) == (False, False)
    host.add_gradient(np.ones(1), version(0), count=2)
    assert host.take_line()
    header = host.message()[0]
    assert (header["gradients"], host.join_round()) == (3, False)
    host.store_receipt(header["id"], Counters(), is_closed=False)
    assert host.join_round()


def test_a_round_goes_on_without_a_member_that_has_died():
    host = HostCopy(1, 2)
    in_child(host.join_round).join()
    assert not host.round_is_open
    eventually(host.take_line)
    assert host.join_round()
