"""What the benchmarks share. Each drives the installed command, as a user would."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from tdleaf.runs.checkpoints import newest_checkpoint
from tdleaf.runs.counters import Counters
from tdleaf.runs.folder import RunFolder

TDLEAF = [sys.executable, "-m", "tdleaf"]


def parser(description: str | None) -> argparse.ArgumentParser:
    formatter = argparse.ArgumentDefaultsHelpFormatter
    flags = argparse.ArgumentParser(description=description, formatter_class=formatter, allow_abbrev=False)
    flags.add_argument("--runs_dir", default="log", help="where runs are kept; one that is there is not trained again")
    return flags


def tdleaf_json(*words: object) -> Any:
    return json.loads(subprocess.run([*TDLEAF, *map(str, words), "--json"], check=True, stdout=subprocess.PIPE).stdout)


def trained(runs_dir: str, name: str, *flags: object) -> str:
    """The run's folder."""
    if not (marker := Path(runs_dir, f"{name}.trained")).exists():
        subprocess.run(
            [*TDLEAF, "train", name, "--runs_dir", runs_dir, *map(str, flags)], check=True, stdout=sys.stderr
        )
        marker.touch()
    return f"{runs_dir}/{name}"


def modelled_fleet(runs_dir: str, name: str, *flags: object) -> Any:
    """Trains a run with `modelled_fleet.py`, and returns its figures."""
    if not (saved := Path(runs_dir, f"{name}.json")).exists():
        words = [sys.executable, Path(__file__).with_name("modelled_fleet.py"), name, "--runs_dir", runs_dir, *flags]
        saved.write_bytes(subprocess.run([*map(str, words)], check=True, stdout=subprocess.PIPE).stdout)
    return json.loads(saved.read_text())


def report_match(first: str, second: str, *flags: object) -> Any:
    result = tdleaf_json("match", first, second, *flags)
    score = (result["wins"] + result["draws"] / 2) / result["games"]
    print(
        f"{first} against {second} ({' '.join(map(str, flags))}): "
        f"+{result['wins']} ={result['draws']} -{result['losses']}, "
        f"{score:.1%}, {elo_text(result)}, "
        f"forfeits: {result['forfeits'] or 'none'}",
        flush=True,
    )
    return result


def counters(run: str) -> Counters:
    """At the run's newest checkpoint."""
    checkpoint = newest_checkpoint(RunFolder(run))
    assert checkpoint
    return checkpoint.state.total


def elo_text(result: Any) -> str:
    if result["elo"] is None:
        return "no Elo"
    return f"{result['elo']:+.0f} Elo [{result['elo_low']:+.0f}, {result['elo_high']:+.0f}]"
