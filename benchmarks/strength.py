"""Measures strength on the clock, one line at a time. Run it on quiet cores: each engine has one thread."""

import shlex
import statistics

from common import TDLEAF, parser, report_match, tdleaf_json, trained

SPEED_ROUNDS = 9  # on a virtual machine, one round can be off by a quarter
OURS = f"uci:{shlex.join([*TDLEAF, 'uci'])}"
CAREFUL_STOCKFISH = "uci:stockfish 'option.Move Overhead=100'"  # with its usual 10 ms, it loses on time on busy cores
LINES = ("stockfish", "stockfish_slow", "ethereal", "ten_ethereal", "threads", "clock", "chess960", "speed")
LINES += ("search", "search_slow")
ADJUDICATED = ("--adjudicate_at", 400)


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("line", choices=LINES)
    flags.add_argument("--player", default="default")
    flags.add_argument("--rival", default="uci:tdleaf-uci", help="for search: another checkout's engine")
    flags.add_argument("--games", type=int, help="without it, the line's own count")
    options, rest = flags.parse_known_args()
    if options.line == "speed":
        ratios = sorted(tdleaf_json("bench", options.player)["ratio"] for _ in range(SPEED_ROUNDS))
        print(f"{statistics.median(ratios)} times Stockfish's nodes a second, the median of {ratios}")
        return
    ours = f"{OURS} {trained(options.runs_dir, 'ten') if options.line == 'ten_ethereal' else options.player}"
    first, second, games, *pace = {
        "stockfish": (ours, "uci:stockfish", 400, "--movetime_ms", 100),
        "stockfish_slow": (ours, CAREFUL_STOCKFISH, 100, "--tc", "10+0.1", *ADJUDICATED),
        "ethereal": (ours, "uci:ethereal-chess", 200, "--movetime_ms", 100),
        "ten_ethereal": (ours, "uci:ethereal-chess", 200, "--movetime_ms", 100),
        "search": (ours, options.rival, 600, "--movetime_ms", 100, *ADJUDICATED),
        "search_slow": (ours, options.rival, 300, "--tc", "10+0.1", *ADJUDICATED),
        "threads": (f"{ours} option.Threads=2", ours, 200, "--movetime_ms", 50, "--concurrency", 1),
        "clock": (ours, CAREFUL_STOCKFISH, 100, "--tc", "2+0.02"),
        "chess960": (ours, "uci:stockfish", 100, "--nodes", 5000, "--chess960"),
    }[options.line]
    report_match(first, second, "--games", options.games or games, *pace, *rest)


if __name__ == "__main__":
    main()
