"""Times the search and the training of this checkout and of a release, in turns. Run it on quiet cores."""

import argparse
import json
import subprocess
import tempfile
import time

import chess.engine
from common import TDLEAF

from tdleaf.evaluation.bench import bench_positions
from tdleaf.evaluation.players import bundled
from tdleaf.search.chess_search import ChessSearcher

DEPTH, TRAINING_ROUNDS = 15, 3
TRAINING = ["--positions", "200000", "--hidden", "128", "--nodes", "70", "--workers", "1", "--testers", "0"]


def time_search(commands: dict[str, list[str]]) -> None:
    """Both play the release's network, from the same positions."""
    nodes, seconds = dict.fromkeys(commands, 0), dict.fromkeys(commands, 0.0)
    with (
        chess.engine.SimpleEngine.popen_uci([*commands["ours"], "uci", "reference"]) as ours,
        chess.engine.SimpleEngine.popen_uci([*commands["release"], "uci"]) as release,
    ):
        engines = {"ours": ours, "release": release}
        for number, board in enumerate(bench_positions(ChessSearcher(bundled("reference").weights))):
            for name, engine in engines.items():
                engine.analyse(chess.Board(), chess.engine.Limit(depth=1), game=number)
                started = time.perf_counter()
                nodes[name] += engine.analyse(board, chess.engine.Limit(depth=DEPTH), game=number)["nodes"]
                seconds[name] += time.perf_counter() - started
    for name in commands:
        print(f"{name}: depth {DEPTH} in {seconds[name]:.1f} s, {nodes[name] / seconds[name]:,.0f} nodes a second")


def positions_a_core_second(command: list[str]) -> int:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*command, "train", "timed", *TRAINING], cwd=folder, check=True, capture_output=True)
        status = json.loads(subprocess.check_output([*command, "status", "timed", "--json"], cwd=folder))
    return round(status["positions"] / status["core_seconds"])


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("release", help="the full path of `tdleaf` in an install of the release")
    commands = {"ours": TDLEAF, "release": [flags.parse_args().release]}
    for command in commands.values():
        subprocess.run([*command, "doctor"], capture_output=True, check=False)  # it compiles the engine
    time_search(commands)
    for _ in range(TRAINING_ROUNDS):
        print("Positions a core-second:", {name: positions_a_core_second(own) for name, own in commands.items()})


if __name__ == "__main__":
    main()
