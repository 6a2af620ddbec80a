"""`bench`."""

from typing import Any

from tdleaf.cli.common import print_json
from tdleaf.cli.flags import Call
from tdleaf.matches import bench as timing
from tdleaf.runs.players import find_player
from tdleaf.system.console import print_lines


def run(call: Call) -> None:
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
