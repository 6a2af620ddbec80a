"""Imports a network in bullet's layout, and shows its round trip, its speed, and the memory of each further thread.

Flags that the script does not know are passed to `tdleaf import`. Run it on quiet cores.
"""

import shlex
import statistics
import subprocess
import tempfile
from pathlib import Path

import chess.engine
import psutil
from common import TDLEAF, parser

THREADS = 4


def nodes_per_second(command: list[str], typed: str = "") -> int:
    return int(subprocess.run(command, input=typed, check=True, capture_output=True, text=True).stdout.split()[-2])


def megabytes(network: Path, threads: int) -> float:
    with chess.engine.SimpleEngine.popen_uci([*TDLEAF, "uci", str(network)], timeout=120) as engine:
        engine.configure({"Threads": threads})
        engine.play(chess.Board(), chess.engine.Limit(time=3))
        return psutil.Process(engine.transport.get_pid()).memory_full_info().uss / 1e6


def bench(network: Path) -> int:
    return nodes_per_second([*TDLEAF, "uci", str(network)], typed="bench\n")


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("file", type=Path)
    flags.add_argument("--peer", default="tdleaf-uci bench", help="a command that prints N nodes M nps")
    flags.add_argument("--rounds", type=int, default=7)
    options, shape = flags.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        network, exported = Path(folder, "imported.safetensors"), Path(folder, "exported.nnue")
        subprocess.run([*TDLEAF, "import", options.file, network, *shape], check=True, capture_output=True)
        subprocess.run([*TDLEAF, "export", network, exported], check=True, capture_output=True)
        print("The export has the same bytes:", exported.read_bytes() == options.file.read_bytes())
        speeds = [(bench(network), nodes_per_second(shlex.split(options.peer))) for _ in range(options.rounds)]
        ratios = sorted(round(ours / theirs, 2) for ours, theirs in speeds)
        print(f"{statistics.median(ratios)} times the peer's nodes a second, the median of {ratios}")
        print(
            f"Each further thread takes {(megabytes(network, THREADS) - megabytes(network, 1)) / (THREADS - 1):.1f} MB."
        )


if __name__ == "__main__":
    main()
