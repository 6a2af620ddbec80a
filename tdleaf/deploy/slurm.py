"""A Slurm batch script."""

import math
import re
import shlex
from collections.abc import Mapping
from typing import Any

from tdleaf.config.settings import DEFAULT_MINUTES
from tdleaf.config.settings_file import settings_text

_SPARE_MINUTES = 10
_UNKNOWN_MINUTES = 24 * 60

_SCRIPT = """\
#!/bin/bash
#SBATCH --job-name=tdleaf-{label}
#SBATCH --nodes={hosts}
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task={cores}
#SBATCH --time={minutes}
#SBATCH --signal=B:TERM@60
#SBATCH --requeue
#SBATCH --open-mode=append
set -eu

# The token reaches the other nodes in the environment, so that no command line shows it.
TDLEAF_TOKEN=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \\n')
export TDLEAF_TOKEN
port=$((10000 + SLURM_JOB_ID % 10000))
settings={settings}

tdleaf chief {run} --listen "0.0.0.0:$port" --config <(printf %s "$settings") &
chief=$!
trap 'kill -TERM "$chief"' TERM

others=$((SLURM_JOB_NUM_NODES - 1))
if [ "$others" -gt 0 ]; then
    address=$(scontrol show node "$SLURMD_NODENAME" | sed -n 's/.*NodeAddr=\\([^ ]*\\).*/\\1/p')
    srun --nodes="$others" --ntasks="$others" --cpus-per-task="$SLURM_CPUS_PER_TASK" --exclude="$SLURMD_NODENAME" \\
        --export=ALL --no-kill tdleaf worker "$address:$port"{game} &
fi

# A signal ends the first wait. The second is for the last checkpoint.
wait "$chief" || wait "$chief"
"""


def batch_script(run: str, settings: Mapping[str, Any], hosts: int, cores: int) -> str:
    minutes = settings.get("minutes") or (_UNKNOWN_MINUTES if settings.get("positions") else DEFAULT_MINUTES)
    return _SCRIPT.format(
        label=re.sub(r"[^\w.-]", "-", run, flags=re.ASCII),
        hosts=hosts,
        cores=cores,
        minutes=math.ceil(minutes) + _SPARE_MINUTES,
        settings=shlex.quote(settings_text(settings)),
        run=shlex.quote(run),
        game=f" --game {shlex.quote(settings['game'])}" if "game" in settings else "",
    )
