"""`suite` and `bench`, which run a player on fixed positions."""

import dataclasses
from typing import Any

from tdleaf.cli.common import limit_of, print_json, processes_of
from tdleaf.cli.flags import Call
from tdleaf.matches import bench as timing
from tdleaf.matches.match import check_player
from tdleaf.matches.suites import Suite, score_suite
from tdleaf.runs.players import find_player
from tdleaf.search.searcher import Limit
from tdleaf.system.console import ProgressLine, print_lines, table
from tdleaf.system.processes import interrupt_on_stop_signals


def run(call: Call) -> None:
    limit = limit_of(call, Limit(nodes=10_000))
    player = find_player(call.arguments[0], call["runs_dir"])
    suite = Suite.read(call.arguments[1])
    count, progress = len(suite.problems), ProgressLine()
    interrupt_on_stop_signals()
    check_player(player, limit)

    def show(done: int) -> None:
        progress.show(lambda: f"{done} of {count} positions")

    score = score_suite(player, suite, limit, min(processes_of(call), count), show)
    progress.clear()
    if call["json"]:
        print_json(dataclasses.asdict(score))
        return
    themes = list(score.themes.items()) if len(score.themes) > 1 else []
    rows = [
        [name, own.positions, own.points, own.max_points, f"{own.points / own.max_points:.1%}"]
        for name, own in [*themes, ("total", score)]
    ]
    print_lines([*table(["theme", "positions", "points", "of", "share"], rows), f"{score.skipped} skipped"])


def run_bench(call: Call) -> None:
    player = find_player((call.arguments or ["default"])[0], call["runs_dir"], "chess")
    nodes, rate = timing.bench(player.network("time"))
    result: dict[str, Any] = {
        "nodes": nodes,
        "nodes_per_second": round(rate),
        "stockfish_nodes_per_second": None,
        "ratio": None,
    }
    lines = [f"Nodes: {nodes}", f"Nodes a second: {rate:,.0f}", "Install Stockfish to see its rate beside this one."]
    if peer := timing.stockfish_bench():
        result |= {"stockfish_nodes_per_second": peer[1], "ratio": round(rate / peer[1], 2)}
        lines[-1] = f"{peer[0]}: {peer[1]:,} nodes a second; tdleaf does {result['ratio']} times that."
    print_json(result) if call["json"] else print_lines(lines)
