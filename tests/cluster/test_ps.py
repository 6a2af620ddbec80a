"""The ps's steps, on real ps processes."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ps_cluster import SIZE, Cluster
from support import Process

from tdleaf.cluster.protocol import Outcome
from tdleaf.cluster.ps.environment import load_tensorflow

load_tensorflow()
import tensorflow as tf  # noqa: E402

from tdleaf.cluster.ps import learning_ops as ops  # noqa: E402
from tdleaf.cluster.ps.connection import Lost, TimedOut, _as_lost, rows  # noqa: E402


def test_a_push_sent_twice_is_applied_once(address):
    cluster = Cluster(address)
    assert [cluster.send(id=7, positions=5) for _ in range(2)] == [Outcome.ACCEPTED, Outcome.REPEATED]
    slots, counters = cluster.state()
    assert set(slots["parameters"]) == {1}
    assert [getattr(counters, name) for name in ("updates", "positions", "repeated_messages")] == [1, 5, 1]


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_a_gradient_that_is_not_finite_is_refused_and_counted(address, value):
    cluster, gradient = Cluster(address), np.ones(SIZE)
    gradient[-1] = value
    assert cluster.send(gradient=gradient) == Outcome.NOT_FINITE
    slots, counters = cluster.state()
    assert (slots["parameters"].any(), counters.updates, counters.refused_not_finite) == (False, 0, 1)


def test_staleness_is_bounded(address):
    cluster = Cluster(address, max_staleness=2)
    assert [cluster.send() for _ in range(4)] == [Outcome.ACCEPTED] * 3 + [Outcome.STALE]
    assert [getattr(cluster.state()[1], name) for name in ("updates", "staleness", "refused_stale")] == [3, 3, 1]


def test_gradients_from_before_a_copy_are_refused(address):
    cluster = Cluster(address)
    steps = cluster.chief.chief
    cluster.chief.run(
        steps.overwrite[0], {steps.generation: 9} | {each: np.full(SIZE, 5) for each in steps.slots[0].values()}
    )
    assert [cluster.send(generation=generation) for generation in (0, 9)] == [Outcome.SUPERSEDED, Outcome.ACCEPTED]
    assert set(cluster.state()[0]["parameters"]) == {6}


def test_pulls_are_never_torn_and_no_push_is_lost(address):
    cluster, seen = Cluster(address, max_staleness=1000), []

    def push_and_pull(first):
        client = cluster.client()
        for at in range(60):
            cluster.send(id=first + at, client=client)
            average, table = client.run(client.networks[0].pull_average)
            assert set(average) == {rows(table)[0].updates}
            seen.append(average[0])

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(push_and_pull, (1000, 2000)))
    assert max(seen) == 120


def test_adam_decay_and_the_average_follow_their_formulas(address):
    cluster, generator = Cluster(address, optimizer="adam"), np.random.default_rng(0)
    weights, average, first, second = np.zeros((4, SIZE))
    for step in range(1, 14):
        cluster.send(update=step - 1, gradient=(gradient := generator.normal(size=SIZE)), rates=(0.1, 0.5, 0.25))
        first, second = 0.9 * first + 0.1 * gradient, second + (gradient**2 - second) / min(step, 10)
        ahead = 0.9 * first + 0.1 * gradient
        weights -= 0.1 / (1 - 0.9**step) * ahead / (np.sqrt(second) + 1e-8)
        weights[: SIZE // 4] *= 1 - 0.1 * 0.5
        average += 0.25 * (weights - average)
    np.testing.assert_allclose(cluster.state()[0]["average"], average, atol=1e-4)


def test_a_group_of_pushes_makes_one_update_of_their_mean(address):
    cluster = Cluster(address, group=3)
    for gradient in (-1, -2, -6, -100):
        cluster.send(gradient=gradient)
    slots, counters = cluster.state()
    assert (set(slots["parameters"]), counters.updates, counters.pending) == ({3}, 1, 1)


@pytest.mark.parametrize("settings", [{"leases": 4}, {"leases": 50, "group": 2, "max_staleness": 2}])
def test_only_a_few_hold_a_turn_and_a_dead_holders_comes_back(address, settings):
    cluster = Cluster(address, **settings)
    turn = cluster.worker.networks[0].take_turn
    cluster.chief.run(cluster.chief.chief.tick, cluster.control)
    assert len({cluster.worker.run(turn)[1] for _ in range(4)}) == 4
    with pytest.raises(TimedOut):
        cluster.worker.run(turn, seconds=ops.LEASE_SECONDS + 0.1)
    cluster.chief.run(cluster.chief.chief.tick, cluster.control)
    assert len(cluster.worker.run(turn)[0]) == SIZE


def test_a_lease_that_is_renewed_outlasts_its_usual_time(address):
    cluster = Cluster(address, leases=1)
    steps = cluster.worker.networks[0]
    cluster.chief.run(cluster.chief.chief.tick, cluster.control)
    slot = cluster.worker.run(steps.take_turn)[1]
    time.sleep(ops.LEASE_SECONDS + 0.1)
    cluster.worker.run(steps.renew_lease, {steps.lease: slot})
    cluster.chief.run(cluster.chief.chief.tick, cluster.control)
    with pytest.raises(TimedOut):
        cluster.worker.run(steps.take_turn, seconds=0.2)


def test_a_pushs_turn_is_given_out_again_only_after_its_update(address):
    cluster = Cluster(address, leases=2, group=2)
    turn = cluster.worker.networks[0].take_turn
    cluster.chief.run(cluster.chief.chief.tick, cluster.control)
    first, second = (cluster.worker.run(turn)[1] for _ in range(2))
    cluster.send(lease=first)
    with pytest.raises(TimedOut):
        cluster.worker.run(turn, seconds=0.2)
    cluster.send(lease=second)
    assert [set(cluster.worker.run(turn)[0]) for _ in range(2)] == [{1}, {1}]


def test_a_fleet_that_shrinks_ends_the_update_that_it_began(address):
    cluster = Cluster(address, leases=1, group=3)
    steps = cluster.chief.chief
    for _ in range(2):
        cluster.send()
    cluster.chief.run(steps.tick, cluster.control | {steps.leases: 1, steps.group: 1})
    cluster.send(lease=cluster.worker.run(cluster.worker.networks[0].take_turn)[1])
    assert set(cluster.state()[0]["parameters"]) == {1}


def test_a_sum_of_local_steps_is_added_once_and_bypasses_the_optimiser(address):
    cluster = Cluster(address, optimizer="adam")
    assert [cluster.send(gradient=4, is_steps=True, id=7, rates=(9, 9, 0.5)) for _ in range(2)] == [
        Outcome.ACCEPTED,
        Outcome.REPEATED,
    ]
    slots, _ = cluster.state()
    assert [set(slots[name]) for name in ("parameters", "average", "first_moment")] == [{4}, {2}, {0}]


def test_an_update_applies_the_mean_of_each_kind_of_push(address):
    cluster = Cluster(address, group=4)
    for total in (13, 26):
        for value, is_steps in ((-2, False), (5, True), (15, True), (-4, False)):
            cluster.send(gradient=value, is_steps=is_steps)
        assert set(cluster.state()[0]["parameters"]) == {total}


def test_a_delayed_pull_gives_the_parameters_of_so_many_updates_ago(address):
    cluster, pulled = Cluster(address, gradient_delay=2), []
    cluster.chief.run(cluster.chief.chief.tick, cluster.control)
    for update in range(7):
        flat, lease, _ = cluster.worker.run(cluster.worker.networks[0].take_turn)
        pulled.append(set(flat))
        cluster.send(update=update, lease=lease)
    assert pulled == [{0}, {0}, {0}, {1}, {2}, {3}, {4}]
    assert cluster.state()[1].staleness == 2 * 7


def test_the_episode_queue_is_bounded_and_counted(address):
    cluster = Cluster(address)
    outcomes = [cluster.send("send_episodes", episodes_queued=2) for _ in range(ops.MAX_QUEUED_MESSAGES + 1)]
    assert outcomes == [Outcome.ACCEPTED] * ops.MAX_QUEUED_MESSAGES + [Outcome.FULL]
    messages, table = cluster.worker.run(cluster.worker.networks[0].take_episodes)
    assert [getattr(rows(table)[0], name) for name in ("episodes_queued", "episodes_taken")] == [
        2 * ops.MAX_QUEUED_MESSAGES,
        2 * len(messages),
    ]
    assert cluster.send("send_episodes") == Outcome.ACCEPTED


def test_nothing_is_applied_past_the_limit_and_a_live_ps_is_not_restored(address):
    cluster = Cluster(address, limit=10)
    assert [cluster.send(positions=6) for _ in range(3)] == [Outcome.ACCEPTED, Outcome.ACCEPTED, Outcome.CLOSED]
    assert not cluster.chief.restore_if_empty(lambda: cluster.feeds)
    assert cluster.state()[1].updates == 2


def test_a_rating_job_fetches_only_the_average_of_its_network(address):
    cluster = Cluster(address)
    cluster.send(rates=(1, 0, 0.25))
    average, table = cluster.chief.run(cluster.chief.chief.read_average[0])
    assert (average.tolist(), rows(table)[0].updates) == ([0.25] * SIZE, 1)


def test_an_error_that_quotes_a_large_message_is_cut_short(address):
    cluster = Cluster(address)
    with tf.Graph().as_default(), tf.compat.v1.Session(f"grpc://{cluster.address}") as session:
        with pytest.raises(tf.errors.OpError) as failure:
            session.run(tf.Assert(False, ["x" * 5000]))
        assert len(failure.value.message) == 1000


def test_an_error_that_quotes_bytes_like_an_op_name_is_only_a_lost_call(address):
    with tf.Graph().as_default(), tf.compat.v1.Session(f"grpc://{address}") as session:
        with pytest.raises(Lost, match="InvalidArgumentError"), _as_lost():
            session.run(tf.Assert(False, ["[[G4:\\323"]))
        with pytest.raises(ValueError, match="cannot be interpreted"), _as_lost():
            session.run("nothing:0")


FORKED = """
import os, signal
from tdleaf.cluster.ps.environment import load_tensorflow
load_tensorflow()
import tensorflow as tf
from tdleaf.cluster.protocol import Layout
from tdleaf.cluster.ps.connection import RoleGraph

layout = Layout(population=1, shards=1, size=1000, decayed=10, optimizer="adam", max_staleness=8)
RoleGraph(layout, "worker")
if os.fork():
    raise SystemExit(os.wait()[1] != 0)
signal.alarm(60)
with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    large = tf.compat.v1.Variable(lambda: tf.ones([1 << 20]), use_resource=True)
    session.run(large.initializer)
    held = tf.identity(large.read_value())
    with tf.control_dependencies([held]):
        step = tf.raw_ops.ResourceApplyGradientDescent(var=large.handle, alpha=1.0, delta=held)
    print(session.run([held, step])[0].mean(), session.run(large).mean(), flush=True)
os._exit(0)
"""


def test_a_forked_child_can_change_a_large_variable_that_is_being_read():
    """As a push does while a checkpoint is on its way. TensorFlow copies the variable, on a pool of threads."""
    assert Process(["-c", FORKED], ".", [sys.executable]).finish().out.split() == ["1.0", "0.0"]
