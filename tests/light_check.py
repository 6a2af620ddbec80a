"""Tries a light install on any system, without pytest: a match, the UCI engine, and a volunteer.

No chief can run without TensorFlow. So the volunteer meets the real gate, desk and referee, with no ps behind them.
"""

import asyncio
import os
import secrets
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path
from types import SimpleNamespace

from tdleaf.agents import schedule
from tdleaf.cluster.gate import server, sockets
from tdleaf.cluster.gate.invitations import invite
from tdleaf.cluster.protocol import ChiefState, Outcome, RunInfo
from tdleaf.cluster.rollouts.calls import Edition, Settings
from tdleaf.cluster.rollouts.desk import Desk, Published
from tdleaf.cluster.rollouts.referee import Referee
from tdleaf.config.settings import Config
from tdleaf.matches.players import bundled
from tdleaf.nn.weights_file import encode_weights
from tdleaf.runs.counters import Counters

TDLEAF = [sys.executable, "-m", "tdleaf"]


def output_of(*words, typed=""):
    return subprocess.run([*TDLEAF, *words], input=typed, check=True, stdout=subprocess.PIPE, text=True).stdout


async def volunteer(folder):
    config, weights = schedule.scheduled(schedule.for_new_run(Config()), 0), bundled("default").weights
    run, state = RunInfo(name="r", id="r", config=config, shards=1), ChiefState()
    published = Published(Edition(0, zlib.compress(encode_weights(weights)), config), weights, Counters())
    queue = SimpleNamespace(latest=lambda: published, enqueue=lambda *_: Outcome.ACCEPTED)
    desk = Desk(config, [queue], lambda: Settings(run, b"", secrets.randbits(62)), Referee(config, None))
    port = (await asyncio.start_server(desk.serve, "127.0.0.1", 0)).sockets[0].getsockname()[1]
    asyncio.open_unix_connection = lambda _: asyncio.open_connection("127.0.0.1", port)  # Windows has no Unix sockets
    gate = server.GateConfig(sockets.listen_on(sockets.Address("127.0.0.1", 0)), "a token for this check", folder)
    serving = asyncio.create_task(server.Gate(gate, [], ["desk"], run, SimpleNamespace(read=lambda: state)).serve())

    words = ["worker", f"127.0.0.1:{gate.listener.getsockname()[1]}", "--workers", "2"]
    worker = subprocess.Popen([*TDLEAF, *words], env=os.environ | {"TDLEAF_TOKEN": invite(folder, "Ada")})
    try:
        async with asyncio.timeout(300):
            while desk.credits["Ada"] < 20_000 and worker.poll() is None:
                await asyncio.sleep(0.2)
        state.finished = True
        assert await asyncio.to_thread(worker.wait, 60) == 0 and desk.credits["Ada"] >= 20_000
    finally:
        worker.kill()
        serving.cancel()


if __name__ == "__main__":
    assert '"wins": 4' in output_of("match", "default", "random", "--games", "4", "--nodes", "500", "--json")
    assert "bestmove h1h8" in output_of("uci", typed="position fen k7/8/1K6/8/8/8/8/7R w - - 0 1\ngo depth 5\n")
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(volunteer(Path(temporary)))
    print("The light install works.")
