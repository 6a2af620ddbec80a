"""The ps's steps, on real ps processes."""

import contextlib
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ps_cluster import SIZE, Cluster
from support import Process, eventually

from tdleaf.agents.optimiser import LocalOptimiser
from tdleaf.cluster.protocol import Outcome
from tdleaf.cluster.ps.environment import load_tensorflow
from tdleaf.nn.training_state import cold_slots

load_tensorflow()
import tensorflow as tf  # noqa: E402

from tdleaf.cluster.control.checkpointing import slot_feeds  # noqa: E402
from tdleaf.cluster.ps import learning_ops as ops  # noqa: E402
from tdleaf.cluster.ps.connection import Lost, TimedOut, _as_lost, rows, session_config  # noqa: E402


def test_a_push_sent_twice_is_applied_once(addresses):
    cluster = Cluster(addresses)
    assert [cluster.send(id=7, positions=5) for _ in range(2)] == [Outcome.ACCEPTED, Outcome.REPEATED]
    slots, counters = cluster.state()
    assert set(slots["parameters"]) == {1}
    assert [getattr(counters, name) for name in ("updates", "positions", "repeated_messages")] == [1, 5, 1]


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_a_gradient_that_is_not_finite_is_refused_and_counted(addresses, value):
    cluster, gradient = Cluster(addresses), np.ones(SIZE)
    gradient[-1] = value
    assert cluster.send(gradient=gradient) == Outcome.NOT_FINITE
    slots, counters = cluster.state()
    assert (slots["parameters"].any(), counters.updates, counters.refused_not_finite) == (False, 0, 1)


def test_staleness_is_bounded(addresses):
    cluster = Cluster(addresses, max_staleness=2)
    assert [cluster.send() for _ in range(4)] == [Outcome.ACCEPTED] * 3 + [Outcome.STALE]
    assert [getattr(cluster.state()[1], name) for name in ("updates", "staleness", "refused_stale")] == [3, 3, 1]


def test_gradients_from_before_a_copy_are_refused(addresses):
    cluster = Cluster(addresses)
    steps = cluster.chief.chief
    fives = cold_slots(np.full(SIZE, 5.0))
    cluster.chief.run_on_all(
        steps.overwrite[0], lambda task: slot_feeds(cluster.chief, 0, fives, task) | {steps.generation: 9}
    )
    assert [cluster.send(generation=generation) for generation in (0, 9)] == [Outcome.SUPERSEDED, Outcome.ACCEPTED]
    assert set(cluster.state()[0]["parameters"]) == {6}


def test_a_shard_is_never_torn_and_no_push_is_lost(addresses):
    cluster, seen = Cluster(addresses, max_staleness=1000), []

    def push_and_pull(first):
        client = cluster.client()
        for at in range(60):
            cluster.send(id=first + at, client=client)
            average, table = client.run(client.networks[0].pull_average)
            assert set(average.astype(int)) == {rows(table)[0].updates}
            seen.append(average[0])

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(push_and_pull, (1000, 2000)))
    assert max(seen) == 120


def test_a_task_that_is_locked_holds_up_no_other(addresses):
    cluster = Cluster(addresses)
    with tf.Graph().as_default(), tf.compat.v1.Session(f"grpc://{addresses[1]}", config=session_config(1)) as session:
        gate = tf.queue.FIFOQueue(1, [tf.bool], shapes=[[]])
        locked, opened = tf.CriticalSection(shared_name="section").execute(gate.dequeue), gate.enqueue([True])
        pull = cluster.worker.networks[0].pull

        def is_locked():
            with contextlib.suppress(TimedOut):
                return not cluster.worker.run(pull, task=1, seconds=0.5)
            return True

        with ThreadPoolExecutor(1) as threads:
            threads.submit(session.run, locked, options=tf.compat.v1.RunOptions(timeout_in_ms=60_000))
            eventually(is_locked)
            shard, _ = cluster.worker.run(pull, task=0)
            session.run(opened)
    assert (len(shard), shard.itemsize) == (SIZE // 2, 2)


def test_the_ps_and_a_learner_have_the_same_adam_and_it_follows_its_formula(addresses):
    cluster, generator, local = Cluster(addresses, optimizer="adam"), np.random.default_rng(0), LocalOptimiser()
    weights, average, first, second, stepped = np.zeros((5, SIZE))
    decayed = cluster.plan.layout.decayed
    for step in range(1, 14):
        gradient = generator.integers(-200, 200, SIZE) / 64  # which 16 bits hold exactly
        cluster.send(update=step - 1, gradient=gradient, rates=(0.1, 0.5, 0.25))
        stepped = local.step(stepped, gradient, decayed, 0.1, 0.5)
        first, second = 0.9 * first + 0.1 * gradient, second + (gradient**2 - second) / min(step, 10)
        ahead = 0.9 * first + 0.1 * gradient
        weights -= 0.1 / (1 - 0.9**step) * ahead / (np.sqrt(second) + 1e-8)
        weights[:decayed] *= 1 - 0.1 * 0.5
        average += 0.25 * (weights - average)
    np.testing.assert_allclose(cluster.state()[0]["average"], average, atol=1e-4)
    np.testing.assert_allclose(stepped, weights, atol=1e-4)


def test_pushes_wait_until_their_gradients_make_an_update_of_their_mean(addresses):
    cluster = Cluster(addresses, gradients_per_update=3)
    for total, gradients in ((-1, 1), (-11, 3), (-100, 2)):
        cluster.send(gradient=total, gradients=gradients)
    slots, counters = cluster.state()
    assert set(slots["parameters"]) == set(cluster.pulled) == {3}
    assert (counters.updates, counters.last_gradients, counters.pending) == (1, 4, 2)


def test_a_round_ends_with_the_last_hosts_fresh_push_and_a_stale_one_counts_for_less(addresses):
    cluster, seen = Cluster(addresses, gradients_per_update=None), []
    for gradient, update in ((-2, 0), (-4, 0), (-12, 0), (-2, 1), (-1, 1)):
        cluster.send(gradient=gradient, update=update, hosts=2)
        seen.append(set(cluster.pulled))
    assert seen == [set(), {3}, {3}, set(), {3 + (12 / 2 + 2 + 1) / 3}]


def test_a_sum_of_local_steps_bypasses_the_optimiser(addresses):
    cluster = Cluster(addresses, optimizer="adam", pushes_steps=True)
    cluster.send(gradient=4, rates=(9, 9, 0.5))
    slots, _ = cluster.state()
    assert [set(slots[name]) for name in ("parameters", "average", "first_moment")] == [{4}, {2}, {0}]


def test_sums_of_steps_from_the_same_parameters_are_not_all_added_whole(addresses):
    """As from the cards of three hosts, which cannot take turns."""
    cluster = Cluster(addresses, pushes_steps=True)
    for _ in range(3):
        cluster.send(gradient=6)
    assert set(cluster.pulled) == {6 + 3 + 2}


def test_a_delayed_pull_gives_the_parameters_of_so_many_updates_ago(addresses):
    cluster, pulled = Cluster(addresses, gradient_delay=2), []
    for update in range(6):
        cluster.send(update=update)
        pulled.append(set(cluster.pulled))
    assert pulled == [{0}, {0}, {1}, {2}, {3}, {4}]
    assert cluster.state()[1].staleness == 2 * 6


def test_the_episode_queue_is_bounded_and_counted(addresses):
    cluster = Cluster(addresses)
    outcomes = [cluster.send("send_episodes", episodes_queued=2) for _ in range(ops.MAX_QUEUED_MESSAGES + 1)]
    assert outcomes == [Outcome.ACCEPTED] * ops.MAX_QUEUED_MESSAGES + [Outcome.FULL]
    messages, fill, table = cluster.worker.run_on_all(cluster.worker.networks[0].take_episodes)[0]
    assert [getattr(rows(table)[0], name) for name in ("episodes_queued", "episodes_taken")] == [
        2 * ops.MAX_QUEUED_MESSAGES,
        2 * len(messages),
    ]
    assert fill == 1
    assert cluster.send("send_episodes") == Outcome.ACCEPTED


def test_nothing_is_applied_past_the_limit_and_a_live_ps_is_not_restored(addresses):
    cluster = Cluster(addresses, limit=10)
    assert [cluster.send(positions=6) for _ in range(3)] == [Outcome.ACCEPTED, Outcome.ACCEPTED, Outcome.CLOSED]
    assert not cluster.chief.restore_if_empty(lambda: cluster.feeds)
    assert cluster.state()[1].updates == 2


def test_a_rating_job_fetches_only_the_average_of_its_network(addresses):
    cluster = Cluster(addresses)
    cluster.send(rates=(1, 0, 0.25))
    average, table = cluster.chief.run(cluster.chief.chief.read_average[0])
    assert (average.tolist(), rows(table)[0].updates) == ([0.25] * (SIZE // 2), 1)


def test_an_error_that_quotes_a_large_message_is_cut_short(addresses):
    with tf.Graph().as_default(), tf.compat.v1.Session(f"grpc://{addresses[0]}") as session:
        with pytest.raises(tf.errors.OpError) as failure:
            session.run(tf.Assert(False, ["x" * 5000]))
        assert len(failure.value.message) == 1000


def test_an_error_that_quotes_bytes_like_an_op_name_is_only_a_lost_call(addresses):
    with tf.Graph().as_default(), tf.compat.v1.Session(f"grpc://{addresses[0]}") as session:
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
