"""Compares ways of learning, each by the same budget."""

import statistics
from pathlib import Path

from common import counters, parser, report_match, tdleaf_json, trained

PLAIN = ["--workers", 1, "--testers", 0]
GAMES = ["--nodes", 500, "--games", 400]


def rules(runs_dir: str) -> None:
    def run(name: str, *flags: object) -> str:
        return trained(runs_dir, f"rule-{name}", "--minutes", 1, *PLAIN, *flags)

    default = run("td_leaf")
    for rule in ("td", "root_strap", "tree_strap"):
        report_match(run(rule, "--rule", rule), default, *GAMES)
    report_match(run("leaves", "--noroot_targets"), default, *GAMES)


def patterns(runs_dir: str) -> None:
    default = trained(runs_dir, "rule-td_leaf", "--minutes", 1, *PLAIN)
    without = trained(runs_dir, "nopatterns", "--minutes", 1, "--nopatterns", *PLAIN)
    report_match(default, without, "--movetime_ms", 5, "--games", 100)
    print([tdleaf_json("bench", each) for each in (default, without)])


def resuming(runs_dir: str) -> None:
    run = trained(runs_dir, "rule-td_leaf", "--minutes", 1, *PLAIN)
    before = f"{run}@{counters(run)['updates']}"
    Path(run, "report.html").unlink()
    report_match(trained(runs_dir, "rule-td_leaf", "--minutes", 1, *PLAIN), before, *GAMES)


def population(runs_dir: str) -> None:
    settings = [
        "--config",
        Path(__file__).parent.parent / "examples" / "population.toml",
        "--positions",
        1_600_000,
        "--hidden",
        32,
    ]
    for flag in ("--tuning", "--notuning"):
        run = trained(runs_dir, f"population{flag[1:]}", *settings, flag)
        members = [f"{run}@{own['name']}@latest" for own in tdleaf_json("status", run)["networks"]]
        ratings = [report_match(member, "material", "--nodes", 300, "--games", 100)["elo"] for member in members]
        print(f"{flag}: the members' mean is {statistics.mean(ratings):+.0f} Elo over material")


def small_games(runs_dir: str) -> None:
    for game in ("tictactoe", "connect4"):
        report_match(trained(runs_dir, game, "--game", game, "--minutes", 1.5), "random", "--depth", 1, "--games", 200)


if __name__ == "__main__":
    tests = {each.__name__: each for each in (rules, patterns, resuming, population, small_games)}
    flags = parser(__doc__)
    flags.add_argument("test", choices=tests)
    options = flags.parse_args()
    tests[options.test](options.runs_dir)
