"""The chief fills the parameter servers, keeps time, and alone writes checkpoints, summaries and ratings.

It can die and come back without harm: the networks live on the ps, and its own state in its host's shared memory.
"""

import signal
import threading
import time

from tdleaf.cluster.control.checkpointing import Saver
from tdleaf.cluster.control.coordinator import Coordinator
from tdleaf.cluster.control.run_log import RunLog
from tdleaf.cluster.protocol import ChiefState
from tdleaf.cluster.ps.connection import Connection, Lost, TimedOut
from tdleaf.cluster.ps.hooks import PeriodicHook
from tdleaf.cluster.start import Start
from tdleaf.errors import Error
from tdleaf.system.processes import stop_on_signals
from tdleaf.system.shared_state import SharedState
from tdleaf.system.waiting import Wait

_TICK_SECONDS = 0.5
_LAST_RATINGS_SECONDS = 150


def run_chief(start: Start, ps_addresses: list[str], shared: SharedState[ChiefState]) -> None:
    stop, log = stop_on_signals(signal.SIGTERM), RunLog(start.held.run, start.run.config.game)
    saver = Saver(start, log)
    coordinator = Coordinator(start, shared, saver, log)
    checkpoints = PeriodicHook(lambda: start.launch.checkpoint_seconds, coordinator.save)
    summaries = PeriodicHook(coordinator.summary_seconds, coordinator.summarise)

    outage = None
    while not coordinator.state.finished:  # one round for each time that the ps has been lost
        connection = Connection(ps_addresses, saver.plan, "chief")
        try:
            coordinator.connect(connection)  # an empty ps is filled from the newest checkpoint
            connection.open(hooks=[checkpoints, summaries])  # a tf.compat.v1.train.MonitoredTrainingSession
            outage = None
            _lead(coordinator, stop)
            _finish(coordinator, stop)
        except Lost as error:
            connection.close()
            if isinstance(error, TimedOut):
                coordinator.count_timeout()
            outage = outage or Wait(f"the ps at {ps_addresses[0]}", start.launch.wait_seconds, step_seconds=10)
            if outage.is_over(str(error)):
                raise Error(f"{outage.failure()} The run resumes from its last checkpoint.") from error
            time.sleep(0.2)
    if coordinator.failure:
        raise Error(coordinator.failure)


def _lead(coordinator: Coordinator, stop: threading.Event) -> None:
    """Returns when the launch has reached its limit, has failed, or is told to stop."""
    while not coordinator.is_closing:
        coordinator.tick()  # gives orders, runs the session's hooks, and hears the workers
        coordinator.watch()
        if coordinator.progress.share_done >= 1 or coordinator.failure or stop.is_set():
            coordinator.is_closing = True
        else:
            coordinator.rate_and_tune()
            coordinator.sweep_abandoned_sessions()
            stop.wait(_TICK_SECONDS)


def _finish(coordinator: Coordinator, stop: threading.Event) -> None:
    """The first tick closes the ps to further pushes, so the last checkpoint and rating are of the same network."""
    fleet = coordinator.fleet
    coordinator.tick()
    if fleet.count("reception"):  # its next heartbeat has the volunteers' last credits
        stop.wait(2 * fleet.beat_seconds)
        coordinator.tick()
    coordinator.save_for_the_last_time()

    wait = Wait("the tester's last rating", _LAST_RATINGS_SECONDS, quiet_seconds=4)
    while coordinator.expects_last_ratings and not (wait.is_over() or stop.wait(_TICK_SECONDS / 4)):
        coordinator.hand_out_last_ratings()
        coordinator.tick()

    if coordinator.has_its_folder():
        coordinator.summarise()
    coordinator.state.finished = True
    coordinator.tick()
