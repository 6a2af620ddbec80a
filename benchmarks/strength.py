"""Measures strength on the clock, one line at a time. Run it on quiet cores: each engine has one thread."""

import shlex
import shutil
import statistics

from common import TDLEAF, parser, report_match, tdleaf_json, trained

SPEED_ROUNDS = 9  # on a virtual machine, one round can be off by a quarter
OURS = f"uci:{shlex.join([*TDLEAF, 'uci'])}"
LINES = ("search", "search_300", "release", "ten_ethereal", "ethereal", "stockfish", "threads", "clock", "chess960")


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("line", choices=[*LINES, "speed"])
    flags.add_argument("--player", default="default")
    flags.add_argument("--games", type=int, help="else the line's own count")
    flags.add_argument("--release", help="the tdleaf-uci of an install of the last release")
    options, rest = flags.parse_known_args()
    if options.line == "speed":
        ratios = sorted(tdleaf_json("bench", options.player)["ratio"] for _ in range(SPEED_ROUNDS))
        print(f"{statistics.median(ratios)} times Stockfish's nodes a second, the median of {ratios}")
        return
    if options.line in ("search", "search_300", "release") and not shutil.which(options.release or ""):
        flags.error("this line needs --release")

    ours, release = f"{OURS} {options.player}", f"uci:{options.release}"
    if options.line == "ten_ethereal":
        ours = f"{OURS} {trained(options.runs_dir, 'ten')}"
    # With its usual overhead of 10 ms, Stockfish loses on time on busy cores.
    careful_stockfish = "uci:stockfish 'option.Move Overhead=100'"
    first, second, games, *pace = {
        "search": (f"{OURS} reference", release, 400, "--movetime_ms", 100),
        "search_300": (f"{OURS} reference", release, 200, "--movetime_ms", 300),
        "release": (ours, release, 400, "--movetime_ms", 100),
        "ten_ethereal": (ours, "uci:ethereal-chess", 200, "--movetime_ms", 100),
        "ethereal": (ours, "uci:ethereal-chess", 200, "--movetime_ms", 100),
        "stockfish": (ours, "uci:stockfish", 400, "--movetime_ms", 100),
        "threads": (f"{ours} option.Threads=2", ours, 200, "--movetime_ms", 50, "--concurrency", 1),
        "clock": (ours, careful_stockfish, 100, "--tc", "2+0.02"),
        "chess960": (ours, "uci:stockfish", 100, "--nodes", 5000, "--chess960"),
    }[options.line]
    report_match(first, second, "--games", options.games or games, *pace, *rest)


if __name__ == "__main__":
    main()
