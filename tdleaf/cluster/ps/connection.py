"""One connection to the ps: a graph under a MonitoredTrainingSession.

Every role enters as `is_chief=False`, the chief too. A stock chief would roll the live weights back to its last
checkpoint after any hiccup. TensorFlow's own recovery waits in silence, so its errors become `Lost` instead.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import error_interpolation

from tdleaf.cluster.protocol import Layout, Plan, decode
from tdleaf.cluster.ps.control_ops import ChiefOps, MemberOps
from tdleaf.cluster.ps.learning_ops import LearningOps
from tdleaf.cluster.ps.variables import Variables, placement, read_plan
from tdleaf.engine.memory import Array
from tdleaf.runs.counters import Counters

_v1 = tf.compat.v1
_TIMEOUT_SECONDS = 6
_SLOWEST_BYTES_PER_SECOND = 10_000  # of one process's share of a link
_REMOTE_PLAN_SECONDS = 60
# A failed push's error can quote the whole gradient. TensorFlow would search that text for the names of ops, in
# quadratic time and holding the GIL, which freezes the worker for good.
error_interpolation.interpolate_graph = lambda message, graph: message[:1000]


class Lost(Exception):
    """The ps did not answer, or is not ready. Connect again."""


class TimedOut(Lost):
    """No answer came before the deadline."""


@contextlib.contextmanager
def _as_lost() -> Iterator[None]:
    try:
        yield
    except tf.errors.DeadlineExceededError as error:
        raise TimedOut("no answer") from error
    except tf.errors.OpError as error:
        raise Lost(error.message.strip().partition("\n")[0][:200]) from error
    except RuntimeError as error:  # another thread has closed the session
        raise Lost(str(error)) from error
    except ValueError as error:  # TensorFlow took a quoted gradient's bytes for the name of the op that had failed
        if not isinstance(error.__context__, tf.errors.OpError):
            raise
        raise Lost(type(error.__context__).__name__) from error


def _session_config(timeout_seconds: float = _TIMEOUT_SECONDS) -> Any:
    config = _v1.ConfigProto(operation_timeout_in_ms=int(1000 * timeout_seconds), device_filters=["/job:ps"])
    # The ps would optimise each client's graph anew, which costs more than these small graphs can gain.
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = _v1.OptimizerOptions.L0
    return config


def _close_quietly(session: Any) -> None:
    """Closing blocks while the ps is out of reach, so nobody waits for it."""

    def close() -> None:
        with contextlib.suppress(tf.errors.OpError, RuntimeError):
            session.close()

    threading.Thread(target=close, daemon=True).start()


def fetch_plan(address: str, is_local: bool) -> Plan:
    with tf.Graph().as_default(), _as_lost():
        session = _v1.Session(f"grpc://{address}", config=_session_config(3 if is_local else _REMOTE_PLAN_SECONDS))
        try:
            return decode(session.run(read_plan()), Plan)
        finally:
            _close_quietly(session)


def sweep_sessions(address: str) -> None:
    """Frees what killed clients left on the ps. Variables stay, and live clients connect again."""
    with _as_lost():
        _v1.Session.reset(f"grpc://{address}", [b"nothing"], config=_session_config())


def rows(table: Array) -> list[Counters]:
    return [Counters.from_row(row) for row in table.tolist()]


@functools.cache
class RoleGraph:
    """The graph that a role needs. Building it before a host forks saves each child a second and 30 MB."""

    def __init__(self, layout: Layout, role: str) -> None:
        self.graph = tf.Graph()
        _v1.disable_control_flow_v2()  # plain Switch and Merge, which cost the ps least
        with self.graph.as_default(), _v1.device(placement(layout.shards)):
            shared = Variables(layout)
            self.chief = ChiefOps(layout, shared) if role == "chief" else None
            self.member = MemberOps(shared)
            learns = role in ("worker", "trainer", "reception", "gpu")
            self.networks = [LearningOps(layout, shared, network) for network in shared.networks if learns]
            self.missing = _v1.report_uninitialized_variables()
            self.scaffold = _v1.train.Scaffold(
                ready_op=self.missing,
                ready_for_local_init_op=tf.zeros([0], tf.string),
                init_op=tf.no_op(),
                local_init_op=tf.no_op(),
                saver=_v1.train.Saver([], allow_empty=True),  # a client's Saver would need a disk shared with the ps
            ).finalize()


class Connection:
    """Its ops can be run once `open` has returned.

    A deadline covers a call's whole transfer, and any other that is ahead of it on the link. So from another host
    it is long. A dead link does not wait for it: the tunnel notices that, and ends the call.
    """

    def __init__(self, address: str, plan: Plan, role: str, is_local: bool = True) -> None:
        self.plan = plan
        self.timeout_seconds = _TIMEOUT_SECONDS + (0 if is_local else 4 * plan.layout.size / _SLOWEST_BYTES_PER_SECOND)
        self._target = f"grpc://{address}"
        self._session: Any = None
        self._built = built = RoleGraph(plan.layout, role)
        self.member = built.member
        self.networks = built.networks
        if built.chief:
            self.chief = built.chief

    def restore_if_empty(self, feeds: Callable[[], dict[Any, Any]]) -> bool:
        """For the chief. A ps that holds everything is left alone."""
        with _as_lost():
            session = _v1.Session(self._target, self._built.graph, _session_config())
            try:
                if empty := len(session.run(self._built.missing)) > 0:
                    session.run(self.chief.restore, feeds(), _v1.RunOptions(timeout_in_ms=60_000))
                return empty
            finally:
                _close_quietly(session)

    def open(self, hooks: Sequence[Any] = ()) -> None:
        with self._built.graph.as_default(), _as_lost():
            self._session = _v1.train.MonitoredTrainingSession(
                self._target,
                is_chief=False,
                scaffold=self._built.scaffold,
                hooks=hooks,
                config=_session_config(self.timeout_seconds),
                max_wait_secs=1,
            )

    def run(self, fetches: Any, feeds: dict[Any, Any] | None = None, *, hooks: bool = False, seconds: float = 0) -> Any:
        """`seconds` replaces the usual timeout."""
        options = _v1.RunOptions(timeout_in_ms=int(1000 * seconds)) if seconds else None

        def step(step_context: Any) -> Any:  # TensorFlow insists on this name
            run = step_context.run_with_hooks if hooks else step_context.session.run
            with _as_lost():
                return run(fetches, feeds, options)

        assert self._session is not None
        try:
            return self._session.run_step_fn(step)
        except AttributeError as error:  # how a closed MonitoredSession fails
            if self._session._sess is not None and self._session._coordinated_creator.tf_sess is not None:
                raise
            raise Lost("closed") from error

    def close(self) -> None:
        if self._session is not None:
            _close_quietly(self._session)
