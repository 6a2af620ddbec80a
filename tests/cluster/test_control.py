"""The chief's bookkeeping, which needs no ps."""

import itertools
import math

import pytest
from support import ROOT

from tdleaf.cluster.control import rating_scheduler
from tdleaf.cluster.control.fleet import Fleet
from tdleaf.cluster.control.rating_scheduler import RatingScheduler
from tdleaf.cluster.protocol import CodeVersions, Heartbeat, Orders, RunInfo, Totals
from tdleaf.cluster.trust import trusted_config
from tdleaf.config.settings import Config
from tdleaf.errors import InputError


def fleet_of(workers, is_local, cores=1):
    fleet = Fleet()
    for clock in (0, 1):
        shared = {"role": "worker", "launch_id": "l", "host": "h", "is_local": is_local, "cores": cores}
        totals = Totals(positions=1000 * clock)
        fleet.hear([Heartbeat(id=str(at), clock=clock, totals=totals, **shared) for at in range(workers)], clock)
    return fleet


def test_the_replay_window_is_shared_out_as_the_games_are():
    def beat(name, role, guests=()):
        where = {"host": "h", "launch_id": "l", "is_local": True}
        return Heartbeat(id=name, role=role, clock=0, totals=Totals(), guests=guests, **where)

    fleet, volunteers = Fleet(), [beat(f"v{at}", "rollout") for at in range(6)]
    learners = [beat(f"{role}{at}", role) for role in ("worker", "trainer") for at in range(2)]
    fleet.hear([*learners, beat("r", "reception", volunteers)], 0)
    assert fleet.shares() == {"worker": 1 / 8, "trainer": 3 / 8, "gpu": 1}


def test_a_rollout_worker_counts_by_its_work_and_its_last_contact_is_its_last_games():
    def beat(name, role, **fields):
        return Heartbeat(
            id=name, role=role, clock=0, totals=Totals(), host=name, launch_id=name, is_local=False, **fields
        )

    fleet, idlers = Fleet(), [beat(f"idle{at}", "rollout", cores=0.001, silent_seconds=5) for at in range(63)]
    fleet.hear(
        [beat("own", "worker"), beat("r", "reception", guests=[*idlers, beat("gone", "rollout", silent_seconds=25)])],
        30,
    )
    assert fleet.shares()["worker"] > 0.9
    contacts = {host.host: host.last_contact_seconds for host in fleet.hosts(30)}
    assert (contacts["idle0"], "gone" in contacts) == (5, False)


def test_a_refilling_buffer_says_when_it_will_be_full():
    fleet, where = Fleet(), {"id": "w", "role": "worker", "host": "h", "launch_id": "l", "is_local": True}
    for clock, fill in enumerate([0.1, 0.15, 0.2]):
        fleet.hear([Heartbeat(clock=clock, totals=Totals(), buffer_fill=fill, **where)], clock)
    assert fleet.refill_seconds == 14


def test_a_hosts_rate_is_its_workers_sum_and_silent_ones_leave():
    fleet = fleet_of(70, is_local=False)
    assert fleet.hosts(1)[0].positions_per_second == 70_000
    fleet.hear([], 100)
    assert (fleet.count("worker"), fleet.hosts(100)[0].last_contact_seconds) == (0, 99)


def rating_times(seconds, budget_seconds, step):
    timetable, times = rating_scheduler.Timetable(), []
    for now in range(0, seconds, step):
        if timetable.due(["main"], now, rating_scheduler.gap_seconds(now, budget_seconds)):
            timetable.begin("main", now, 1)
            timetable.end("main")
            times.append(now)
    return times


def test_ratings_come_early_and_then_at_least_every_half_hour():
    times = rating_times(7 * 24 * 3600, math.inf, 10)
    assert sum(time < 600 for time in times) > 5
    assert max(later - earlier for earlier, later in itertools.pairwise(times)) == 1800
    assert 6 <= len(rating_times(600, 600, 1)) < 30


def test_a_network_waits_for_its_job_until_the_tester_is_given_up():
    timetable = rating_scheduler.Timetable()
    timetable.begin("a", 10, seconds=5)
    assert timetable.due(["a", "b"], 20, gap=3) == ["b"]
    assert timetable.due(["a", "b"], 60, gap=3) == ["b", "a"]


def test_the_ticket_of_a_tester_that_falls_silent_expires():
    fleet = Fleet()
    scheduler = RatingScheduler(keeper=None, log=None, fleet=fleet, duty=1, now=0)
    asking = {"role": "tester", "launch_id": "l", "host": "h", "is_local": False, "clock": 0, "totals": Totals()}
    dead, alive = (Heartbeat(id=name, ticket=name, **asking) for name in ("dead", "alive"))
    fleet.hear([dead, alive], 0)
    assert scheduler._idle_testers() == [dead, alive]
    fleet.hear([alive], 100)
    assert scheduler._idle_testers() == [alive]


def test_a_tester_whose_job_never_comes_asks_with_a_new_ticket(tensorflow, monkeypatch):
    from tdleaf import tester

    tickets = []

    class ForgetfulChief:
        orders = Orders(closing=True)

        def tell_chief(self):
            tickets.append(self.ticket)

        def call(self, steps):
            if len(tickets) == 2 or next(polls) > 20:
                raise TimeoutError
            return []

    polls = itertools.count()
    monkeypatch.setattr(tester, "_TICKET_SECONDS", 0.2)
    with pytest.raises(TimeoutError):
        tester._wait_for_job(ForgetfulChief())
    assert len(set(tickets)) == 2


def test_a_local_tester_gets_only_its_share():
    assert rating_scheduler.job_seconds(100, duty=0.1, networks=2) == pytest.approx(5)


def run_info(**settings):
    config = Config(**settings)
    return RunInfo(name="r", id="id", config=config, shards=1, code=CodeVersions.of(config.game, config.rule))


@pytest.mark.parametrize("kind", ["game", "rule"])
def test_a_chief_cannot_make_a_host_import_code(tmp_path, kind):
    (tmp_path / "trap.py").write_text(f"open({str(tmp_path / 'sprung')!r}, 'w').close()")
    run = RunInfo(name="r", id="id", config=Config(**{kind: f"{tmp_path}/trap.py:Trap"}), shards=1)
    with pytest.raises(InputError, match=f"Name its file with --{kind}"):
        trusted_config(run, "worker", None, None, "The chief")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("kind", "name", "edit"),
    [("game", "nim.py:Nim", ("(3, 4, 5)", "(3, 5, 5)")), ("rule", "own_rule.py:rule", ("= 0.1", "= 0.2"))],
)
def test_hosts_must_have_the_same_version_of_a_users_code(tmp_path, kind, name, edit):
    file = name.partition(":")[0]
    run, source = run_info(**{kind: f"{ROOT}/examples/{name}"}), (ROOT / "examples" / file).read_text()
    for folder, text in {"same": source.replace("\n", "\r\n"), "other": source.replace(*edit)}.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / file).write_text(text)

    def joined(folder):
        named = {"game": None, "rule": None, kind: f"{tmp_path}/{folder}/{name}"}
        return trusted_config(run, "worker", named["game"], named["rule"], "The chief")

    assert getattr(joined("same"), kind) == f"{tmp_path}/same/{name}"
    with pytest.raises(InputError, match=f"another version of the {kind}"):
        joined("other")
