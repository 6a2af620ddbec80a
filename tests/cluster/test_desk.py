"""The reception's desk and its referee, with a list where the ps's queue would be."""

import asyncio
import itertools
import socket
import zlib

import numpy as np
import pytest
import safetensors.numpy
from support import ROOT, random_weights, self_play_of

from tdleaf.agents import schedule
from tdleaf.agents.game_kinds import kind_of
from tdleaf.cluster.gate.messages import framed, receive, send
from tdleaf.cluster.protocol import Outcome, RunInfo
from tdleaf.cluster.rollouts import calls, desk, referee
from tdleaf.cluster.trust import trusted_start_positions, trusted_weights
from tdleaf.config.settings import Config
from tdleaf.errors import InputError
from tdleaf.nn.weights_file import encode_weights
from tdleaf.runs.counters import Counters

CONFIG, WEIGHTS = schedule.scheduled(schedule.for_new_run(Config()), 0), random_weights()
ADA = calls.Guest("hash", "Ada", is_volunteer=True)
GREETING = calls.AskSettings(), calls.AskWeights(0)
EDITION, FIRST_SEED = 7, 100


class Queue(list):
    def __init__(self, config):
        edition = calls.Edition(EDITION, zlib.compress(encode_weights(WEIGHTS)), config)
        self.published = desk.Published(edition, WEIGHTS, Counters())

    def latest(self):
        return self.published

    def enqueue(self, queued, games, cpu_us):
        self.append((queued.source, games, cpu_us))
        return Outcome.ACCEPTED


def desk_and_queue(config=CONFIG, has_referee=True):
    queue, seeds, run = Queue(config), itertools.count(FIRST_SEED), RunInfo(name="r", id="id", config=config, shards=1)
    checker = referee.Referee(config, None) if has_referee else None
    return desk.Desk(config, [queue], lambda: calls.Settings(run, b"", next(seeds)), checker), queue


def replies(reception, guest, *sent):
    async def visit():
        ours, theirs = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
        serving = asyncio.create_task(reception.serve(*theirs))
        await send(ours, guest)
        heard = []
        for call in sent:
            await send(ours, call)
            heard.append(await receive(ours, calls.Settings | calls.Edition | calls.Receipt | calls.Refusal))
        serving.cancel()
        return heard

    return asyncio.run(visit())


def played(seed=FIRST_SEED, config=CONFIG, weights=WEIGHTS, first_game=0):
    self_play = self_play_of("chess", seed=seed)
    self_play.next_game = first_game
    return self_play.play(weights, config, 1000)


def sent(games, first_game=0, edition=EDITION, config=CONFIG):
    return calls.SendGames([(0, edition)], first_game, kind_of("chess").transcripts(config).write(games), 10**15)


def with_scores(games, rows, score):
    games.plies["score"][rows], games.plies["leaf_static"][rows] = score, 0
    return games


@pytest.mark.parametrize("rule", ["td_leaf", "td", "root_strap", "tree_strap"])
def test_honest_games_are_queued_and_credited(rule):
    config = CONFIG.changed({"rule": rule})
    (reception, queue), first = desk_and_queue(config), played(config=config)
    second = played(config=config, first_game=len(first))
    heard = replies(reception, ADA, *GREETING, sent(first, config=config), sent(second, len(first), config=config))
    assert heard[2:] == [calls.Receipt(False, 4096)] * 2
    assert [entry[:2] for entry in queue] == [("hash", len(first)), ("hash", len(second))]
    assert reception.credits == {"Ada": first.positions + second.positions}
    assert queue[0][2] < 10**7  # no more CPU time is believed than has passed


@pytest.mark.parametrize(
    ("forge", "reason"),
    [
        pytest.param(lambda: sent(played(config=CONFIG.changed({"epsilon": 1}))), "its seed", id="random moves"),
        pytest.param(lambda: sent(with_scores(played(), slice(None), 12345)), "its seed", id="false scores"),
        pytest.param(lambda: sent(played(seed=1)), "its seed", id="its own seed"),
        pytest.param(lambda: sent(played(weights=random_weights(seed=1))), "its seed", id="other weights"),
        pytest.param(lambda: sent(played(config=CONFIG.changed({"nodes": 5}))), "its seed", id="a cheaper search"),
        pytest.param(lambda: sent(played(first_game=3), 3), "not asked for", id="chosen games"),
        pytest.param(lambda: sent(played(), edition=8), "not given", id="an unknown edition"),
    ],
)
def test_a_newcomers_forged_games_never_reach_the_queue_and_it_is_set_aside_alone(forge, reason, caplog):
    reception, queue = desk_and_queue()
    refusal = replies(reception, ADA, *GREETING, forge())[-1]
    assert reason in refusal.reason
    assert (queue, list(reception.set_aside), caplog.text.count("Set Ada aside")) == ([], ["hash"], 1)
    assert replies(reception, ADA, calls.AskSettings()) == [refusal]
    other = calls.Guest("other", "Bob", is_volunteer=True)
    assert replies(reception, other, *GREETING, sent(played(FIRST_SEED + 1)))[-1] == calls.Receipt(False, 4096)


@pytest.mark.parametrize("reconnects", [False, True])
def test_a_seed_counts_once_and_a_cheat_loses_its_credit(reconnects):
    (reception, queue), message = desk_and_queue(), sent(played())
    heard = replies(reception, ADA, *GREETING, message, *([] if reconnects else [message]))
    if reconnects:
        reception._records["hash"].games = 0  # so that the referee's sample is sure to hold a game
        heard = replies(reception, ADA, *GREETING, message)
    assert (type(heard[-1]), len(queue), reception.credits["Ada"]) == (calls.Refusal, 1, 0)


def test_a_trusted_volunteer_has_a_small_share_of_its_games_checked_and_any_of_them_may_be(monkeypatch):
    monkeypatch.setattr(referee, "_secret_choices", referee.random.Random(0))
    games, checker = played(), referee.Referee(CONFIG, None)
    conditions = referee.Conditions(seed=FIRST_SEED, first_game=0, config=CONFIG, weights=WEIGHTS)
    record = referee.Record(games=referee.NEWCOMER_GAMES)
    for _ in range(500):
        checker.check(games, conditions, record)
    assert (record.games - referee.NEWCOMER_GAMES) / (500 * len(games)) == pytest.approx(0.02, rel=0.25)
    for row in (0, -1):
        forged = with_scores(played(), row, 321)
        with pytest.raises(referee.BadTranscript):
            for _ in range(2000):
                checker.check(forged, conditions, record)


def test_only_a_connection_that_has_sent_games_counts():
    reception, _ = desk_and_queue()

    async def heartbeats_after(*said):
        ours, theirs = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
        serving = asyncio.create_task(reception.serve(*theirs))
        await send(ours, ADA)
        for call in said:
            await send(ours, call)
            await receive(ours, calls.Settings | calls.Edition | calls.Receipt)
        heartbeats = reception.heartbeats()
        serving.cancel()
        return heartbeats

    assert asyncio.run(heartbeats_after(*GREETING)) == []
    (heartbeat,) = asyncio.run(heartbeats_after(*GREETING, sent(games := played(FIRST_SEED + 1))))
    assert heartbeat.totals.positions == games.positions
    assert 0 < heartbeat.cores < 0.5


@pytest.mark.parametrize("cut", [20, -20], ids=["in the line", "in the transcript"])
def test_a_link_that_breaks_in_a_message_is_no_cheating(cut):
    reception, _ = desk_and_queue()

    async def visit():
        ours, theirs = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
        ours[1].write(framed(ADA) + framed(sent(played()))[:cut])
        ours[1].write_eof()
        await reception.serve(*theirs)
        return await ours[0].read()

    assert (asyncio.run(visit()), reception.set_aside) == (b"", {})


def test_a_volunteer_is_slowed_to_what_a_large_host_could_play(monkeypatch):
    async def sleep(seconds):
        if seconds == desk._BUSY_SECONDS:
            await asyncio.Event().wait()
        slept.append(seconds)

    slept, games = [], played()
    reception, _ = desk_and_queue(CONFIG.changed({"nodes": 10**8}), has_referee=False)
    monkeypatch.setattr(desk.asyncio, "sleep", sleep)
    for _ in range(2):  # a new connection gets no new allowance
        replies(reception, ADA, *GREETING, sent(games))
    assert max(slept) == pytest.approx(2 * games.positions / 10, rel=0.3)


def test_a_game_whose_moves_come_in_the_order_of_a_set_cannot_be_played_again(tmp_path):
    source = (ROOT / "examples" / "nim.py").read_text()
    unsteady = "\n\nclass Unsteady(Nim):\n    def moves(self, state):\n"
    unsteady += "        return sorted(super().moves(state), key=lambda move: hash(str(move)))\n"
    (tmp_path / "nim.py").write_text(source + unsteady)
    configs = [schedule.for_new_run(Config(game=f"{tmp_path}/nim.py:{name}")) for name in ("Nim", "Unsteady")]
    assert [referee.can_be_played_again(config) for config in configs] == [True, False]


def test_a_volunteer_checks_what_the_chief_sends_before_a_kernel_sees_it():
    with pytest.raises(InputError, match="another game"):
        trusted_weights(encode_weights(WEIGHTS), "connect4", "It")
    for positions in (np.full((1, 4), -1), np.zeros((2, 5), np.int64), np.zeros((0, 4), np.int64)):
        with pytest.raises(InputError, match="not legal"):
            trusted_start_positions(safetensors.numpy.save({"positions": positions}), "It")
