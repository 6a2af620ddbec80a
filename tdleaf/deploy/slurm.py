"""A Slurm batch script."""

import math
import re
import shlex

from tdleaf.config.settings import DEFAULT_MINUTES
from tdleaf.config.settings_file import settings_text
from tdleaf.deploy import Fleet, memory_megabytes

_SPARE_MINUTES = 10
_UNKNOWN_MINUTES = 24 * 60

_SCRIPT = """\
#!/bin/bash
#SBATCH --job-name=tdleaf-{label}
#SBATCH --nodes={hosts}
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task={cores}
#SBATCH --mem={megabytes}M{gpus}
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

# With --job, a job that is requeued gets only the rest of its limit.
tdleaf chief {run} --listen "0.0.0.0:$port" --job "slurm-$SLURM_JOB_ID" --config <(printf %s "$settings") &
chief=$!
trap 'kill -TERM "$chief"' TERM

others=$((SLURM_JOB_NUM_NODES - 1))
if [ "$others" -gt 0 ]; then
    # A cluster may hide its nodes' addresses. Then the node's name has to do.
    address=$(scontrol show node "$SLURMD_NODENAME" 2>/dev/null | sed -n 's/.*NodeAddr=\\([^ ]*\\).*/\\1/p')
    srun --nodes="$others" --ntasks="$others" --cpus-per-task="$SLURM_CPUS_PER_TASK" --exclude="$SLURMD_NODENAME" \\
        --export=ALL tdleaf worker "${{address:-$SLURMD_NODENAME}}:$port" {worker_flags} &
fi

# A signal ends the first wait. The second is for the last checkpoint.
wait "$chief" || wait "$chief"
"""


def _minutes(fleet: Fleet) -> int:
    minutes = fleet.settings.get("minutes") or (math.inf if fleet.settings.get("positions") else DEFAULT_MINUTES)
    return math.ceil(_UNKNOWN_MINUTES if minutes == math.inf else minutes) + _SPARE_MINUTES


def batch_script(fleet: Fleet) -> str:
    settings = {"workers": fleet.workers, **fleet.settings}
    return _SCRIPT.format(
        label=re.sub(r"[^\w.-]", "-", fleet.run, flags=re.ASCII),
        hosts=fleet.hosts,
        cores=fleet.cores,
        megabytes=memory_megabytes(max(fleet.cores, settings["workers"])),
        gpus=f"\n#SBATCH --gres=gpu:{fleet.gpus}" if fleet.gpus else "",
        minutes=_minutes(fleet),
        settings=shlex.quote(settings_text(settings)),
        run=shlex.quote(fleet.run),
        worker_flags=shlex.join(
            ["--workers", str(fleet.workers), *fleet.flags("gpus", "game", "rule", "allow_unprotected_ps")]
        ),
    )
