"""Checks on learning that are not comparisons of settings. For those, use `tdleaf compare`."""

import signal
import subprocess
import sys
import time
from pathlib import Path

from common import TDLEAF, counters, parser, report_match, tdleaf_json, trained

from tdleaf.runs.folder import RunFolder
from tdleaf.runs.metrics import last_progress
from tdleaf.system.processes import usable_cores

NIGHTS, POSITIONS = 4, 20_000_000
GAMES = ["--nodes", 2000, "--games", 1000]


def fork(runs_dir: str) -> None:
    """Does a fork of the bundled network first get weaker?"""
    report_match(trained(runs_dir, "fork", "--init_from", "default", "--minutes", 5) + "@latest", "default", *GAMES)


def nights(runs_dir: str) -> None:
    """Does a run that is stopped and resumed learn as much as one that is not?"""
    folder = RunFolder(f"{runs_dir}/nights")

    def positions() -> int:
        progress = last_progress(folder)
        return progress.positions if progress else 0

    for night in range(1, NIGHTS + 1):
        if positions() < night * POSITIONS / NIGHTS:
            command = [*TDLEAF, "train", "nights", "--runs_dir", runs_dir, "--minutes", "inf", "--testers", "0"]
            with subprocess.Popen(command, stdout=sys.stderr) as trainer:
                while trainer.poll() is None and positions() < night * POSITIONS / NIGHTS:
                    time.sleep(1)
                trainer.send_signal(signal.SIGTERM)
    unbroken = trained(runs_dir, "unbroken", "--positions", counters(folder.place).positions, "--testers", 0)
    report_match(folder.place, unbroken, *GAMES)


def rating(runs_dir: str) -> None:
    """Does the tester's last rating of the default run agree with a match?"""
    run = trained(runs_dir, "ten")
    status = tdleaf_json("status", run)
    print(f"The tester: {status['rating']:+.0f} [{status['rating_low']:+.0f}, {status['rating_high']:+.0f}]")
    report_match(run, "reference", "--nodes", 1000, "--games", 1000, "--seed", 1)


def population(runs_dir: str) -> None:
    """Does population-based training rescue the networks whose learning rates are far too low and far too high?"""
    example = Path(__file__).parent.parent / "examples" / "population.toml"
    settings = ["--config", example, "--positions", 1_600_000, "--hidden", 32]
    runs = [trained(runs_dir, f"population{flag[1:]}", *settings, flag) for flag in ("--tuning", "--notuning")]
    for name in ("timid", "wild"):
        report_match(*(f"{run}@{name}@latest" for run in runs), "--nodes", 1000, "--games", 400)


def widening(runs_dir: str) -> None:
    """Does a run gain by growing its network at 20 million positions? Both forks train equally long."""
    narrow = trained(runs_dir, "narrow", "--positions", POSITIONS, "--testers", 0)
    fork = ["--init_from", f"{narrow}@latest", "--minutes", 19, "--workers", 2, "--testers", 0]
    wide = trained(runs_dir, "wide", *fork, "--architecture", "attack-states", "--hidden", 256)
    report_match(f"{wide}@latest", f"{trained(runs_dir, 'unchanged', *fork)}@latest", "--nodes", 2000, "--games", 1600)


def distil(runs_dir: str) -> None:
    """How near does a plain network of 384 units come to the bundled one, in ten core-minutes?"""
    student = f"{runs_dir}/distilled.safetensors"
    if not Path(student).exists():
        flags = ["--hidden", "384", "--minutes", str(10 / usable_cores())]
        subprocess.run([*TDLEAF, "distil", "default", student, *flags], check=True)
    report_match(student, "default", *GAMES)


def small_games(runs_dir: str) -> None:
    for game in ("tictactoe", "connect4"):
        report_match(trained(runs_dir, game, "--game", game, "--minutes", 1.5), "random", "--depth", 1, "--games", 200)


def main() -> None:
    tests = {each.__name__: each for each in (fork, nights, rating, population, widening, distil, small_games)}
    flags = parser(__doc__)
    flags.add_argument("test", choices=tests)
    options = flags.parse_args()
    tests[options.test](options.runs_dir)


if __name__ == "__main__":
    main()
