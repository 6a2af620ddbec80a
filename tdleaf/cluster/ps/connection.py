"""One connection to the ps: a graph under a MonitoredTrainingSession for each task.

One session would lead all traffic through the first task, which would then limit the others.

Every role enters as `is_chief=False`, the chief too. A stock chief would roll the live weights back to its last
checkpoint after any hiccup. TensorFlow's own recovery waits in silence, so its errors become `Lost` instead.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import error_interpolation

from tdleaf.cluster.protocol import Layout, Plan, decode
from tdleaf.cluster.ps.control_ops import ChiefOps, MemberOps
from tdleaf.cluster.ps.learning_ops import LearningOps
from tdleaf.cluster.ps.variables import Variables, read_plan
from tdleaf.engine.memory import Array
from tdleaf.runs.counters import Counters

_v1 = tf.compat.v1
Feeds = dict[Any, Any]
_TIMEOUT_SECONDS = 6
_SLOWEST_BYTES_PER_SECOND = 10_000  # of one process's share of a link
_REMOTE_PLAN_SECONDS = 60
WHOLE_STATE_SECONDS = 60  # for the chief to read or write all of a task's variables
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


def session_config(task: int, timeout_seconds: float = 0) -> Any:
    """The session sees only this task's device, and so places the whole graph there."""
    timeout_ms = int(1000 * (timeout_seconds or _TIMEOUT_SECONDS))
    config = _v1.ConfigProto(operation_timeout_in_ms=timeout_ms, device_filters=[f"/job:ps/task:{task}"])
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
        session = _v1.Session(f"grpc://{address}", config=session_config(0, 0 if is_local else _REMOTE_PLAN_SECONDS))
        try:
            return decode(session.run(read_plan()), Plan)
        finally:
            _close_quietly(session)


def rows(table: Array) -> list[Counters]:
    return [Counters.from_row(row) for row in table.tolist()]


@functools.cache
class RoleGraph:
    """The graph that a role needs. Building it before a host forks saves each child a second and 30 MB."""

    def __init__(self, layout: Layout, role: str) -> None:
        self.graph = tf.Graph()
        _v1.disable_control_flow_v2()  # plain Switch and Merge, which cost the ps least
        with self.graph.as_default():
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

    def __init__(self, addresses: Sequence[str], plan: Plan, role: str, is_local: bool = True) -> None:
        self.plan = plan
        transfer_seconds = 0 if is_local else 2 * plan.layout.size / _SLOWEST_BYTES_PER_SECOND
        self._timeout_seconds = _TIMEOUT_SECONDS + transfer_seconds
        self._targets = [f"grpc://{address}" for address in addresses]
        self._sessions: list[Any] = []
        self._threads = ThreadPoolExecutor(len(addresses))
        self._built = built = RoleGraph(plan.layout, role)
        self.member = built.member
        self.networks = built.networks
        if built.chief:
            self.chief = built.chief

    def restore_if_empty(self, feeds: Callable[[], list[Feeds]]) -> bool:
        """For the chief. If a task has lost its state, all are filled anew, each from its own `feeds`.

        The empty tasks come last. Until then no client can connect, and a chief that dies begins again.
        """
        with _as_lost(), contextlib.ExitStack() as stack:
            sessions = []
            for task, target in enumerate(self._targets):
                sessions.append(_v1.Session(target, self._built.graph, session_config(task)))
                stack.callback(_close_quietly, sessions[-1])
            is_empty = [len(session.run(self._built.missing)) > 0 for session in sessions]
            if any(is_empty):
                by_task, options = feeds(), _v1.RunOptions(timeout_in_ms=1000 * WHOLE_STATE_SECONDS)
                for task in sorted(range(len(sessions)), key=is_empty.__getitem__):
                    sessions[task].run(self.chief.restore, by_task[task], options)
            return any(is_empty)

    def open(self, hooks: Sequence[Any] = ()) -> None:
        """The `hooks` are the first task's."""
        with self._built.graph.as_default(), _as_lost():
            for task, target in enumerate(self._targets):
                session = _v1.train.MonitoredTrainingSession(
                    target,
                    is_chief=False,
                    scaffold=self._built.scaffold,
                    hooks=() if task else hooks,
                    config=session_config(task, self._timeout_seconds),
                    max_wait_secs=1,
                )
                self._sessions.append(session)

    def run(
        self, fetches: Any, feeds: Feeds | None = None, *, task: int = 0, hooks: bool = False, seconds: float = 0
    ) -> Any:
        """`seconds` replaces the usual timeout."""
        options, session = _v1.RunOptions(timeout_in_ms=int(1000 * seconds)) if seconds else None, self._sessions[task]

        def step(step_context: Any) -> Any:  # TensorFlow insists on this name
            run = step_context.run_with_hooks if hooks else step_context.session.run
            with _as_lost():
                return run(fetches, feeds, options)

        try:
            return session.run_step_fn(step)
        except AttributeError as error:  # how a closed MonitoredSession fails
            if session._sess is not None and session._coordinated_creator.tf_sess is not None:
                raise
            raise Lost("closed") from error

    def run_on_all(self, fetches: Any, feeds: Callable[[int], Feeds] = lambda task: {}, **options: Any) -> list[Any]:
        """Runs on all tasks at once, and returns each one's results."""

        def run(task: int) -> Any:
            return self.run(fetches, feeds(task), task=task, **options)

        others = self._threads.map(run, range(1, len(self._sessions)))
        return [run(0), *others]

    def sweep_sessions(self) -> None:
        """Frees what killed clients left on the ps. Variables stay, and live clients connect again."""
        with _as_lost():
            for task, target in enumerate(self._targets):
                _v1.Session.reset(target, [b"nothing"], config=session_config(task))

    def close(self) -> None:
        for session in self._sessions:
            _close_quietly(session)
