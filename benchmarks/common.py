"""What the benchmarks share. Each drives the installed command, as a user would."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

TDLEAF = [sys.executable, "-m", "tdleaf"]


def parser(description: str | None) -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    flags.add_argument("--runs_dir", default="log", help="where runs are kept; one that is there is not trained again")
    return flags


def tdleaf_json(*words: object) -> Any:
    return json.loads(subprocess.run([*TDLEAF, *map(str, words), "--json"], check=True, stdout=subprocess.PIPE).stdout)


def trained(runs_dir: str, name: str, *flags: object) -> str:
    """The run's folder."""
    if not Path(runs_dir, name, "report.html").exists():
        subprocess.run(
            [*TDLEAF, "train", name, "--runs_dir", runs_dir, *map(str, flags)], check=True, stdout=sys.stderr
        )
    return f"{runs_dir}/{name}"


def report_match(first: str, second: str, *flags: object) -> Any:
    result = tdleaf_json("match", first, second, *flags)
    score = (result["wins"] + result["draws"] / 2) / result["games"]
    print(
        f"{first} against {second} ({' '.join(map(str, flags))}): "
        f"+{result['wins']} ={result['draws']} -{result['losses']}, "
        f"{score:.1%}, {result['elo']:+.0f} Elo [{result['elo_low']:+.0f}, {result['elo_high']:+.0f}], "
        f"forfeits: {result['forfeits'] or 'none'}",
        flush=True,
    )
    return result


def counters(run: str) -> dict[str, int]:
    """Of the first network, at the run's newest checkpoint."""
    newest = max(Path(run, "checkpoints").glob("[0-9]*[0-9]"), key=lambda path: int(path.name))
    return next(iter(json.loads((newest / "state.json").read_text())["counters"].values()))
