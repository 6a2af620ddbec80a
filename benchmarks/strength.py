"""Measures strength, one line at a time. Runs that are needed and missing are trained with the defaults."""

import statistics

from common import parser, report_match, tdleaf_json, trained

MINUTES = {"three": 3, "ten": 10, "sixty": 60}
SPEED_ROUNDS = 9  # on a virtual machine, one round can be off by a quarter


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("player", help=f"{', '.join(MINUTES)}, or any PLAYER")
    flags.add_argument("test", choices=["material", "ten", "sts", "stockfish", "clock", "speed"])
    flags.add_argument("--sts", help="the Strategic Test Suite, as EPD")
    flags.add_argument("--elo", type=int, default=2300, help="Stockfish's UCI_Elo")
    options, rest = flags.parse_known_args()

    def player(name: str) -> str:
        return trained(options.runs_dir, name, "--minutes", MINUTES[name]) if name in MINUTES else name

    subject, stockfish = player(options.player), f"uci:stockfish option.UCI_Elo={options.elo}"
    if options.test == "sts":
        print(subject, tdleaf_json("suite", subject, options.sts, "--movetime_ms", 100, *rest)["points"], "on STS")
    elif options.test == "speed":
        ratios = sorted(tdleaf_json("bench", subject)["ratio"] for _ in range(SPEED_ROUNDS))
        print(f"{subject}: {statistics.median(ratios)} times Stockfish's nodes a second, the median of {ratios}")
    elif options.test == "clock":  # through UCI, as a GUI would run it
        careful = f"{stockfish} 'option.Move Overhead=100'"  # with its usual 10 ms, it loses on time on busy cores
        report_match(f"uci:tdleaf-uci {subject}", careful, "--tc", "5+0.05", "--games", 200, *rest)
    elif options.test == "stockfish":
        report_match(subject, stockfish, "--movetime_ms", 100, "--games", 200, *rest)
    else:
        report_match(subject, player(options.test), "--nodes", 2000, "--games", 400, *rest)


if __name__ == "__main__":
    main()
