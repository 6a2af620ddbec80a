import base64
import os
import sys
import tomllib
from pathlib import Path

import yaml
from support import INPUTS, TINY, eventually, newest, updates_seen

from tdleaf.cli.commands import COMMANDS

PATH = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
NAME = "My run: $(touch x) `id` \"'"


def test_the_manifests_fit_together_and_a_name_stays_text(run):
    text = run("deploy", "kubernetes", NAME, "--hosts", 7, "--minutes", 90).out
    objects = {(each["kind"], each["metadata"]["name"].rpartition("-")[2]): each for each in yaml.safe_load_all(text)}
    pods = {
        role: objects[kind, role]["spec"]["template"] for kind, role in objects if kind in ("StatefulSet", "Deployment")
    }
    service = objects["Service", "chief"]
    assert service["spec"]["selector"] == pods["chief"]["metadata"]["labels"]
    assert objects["Deployment", "worker"]["spec"]["replicas"] == 7
    assert tomllib.loads(objects["ConfigMap", "settings"]["data"]["settings.toml"])["minutes"] == 90
    assert text.count(objects["Secret", "token"]["stringData"]["token"]) == 1
    assert set(pods) == {"chief", "worker", "tester"}
    for role, pod in pods.items():
        command, *words = (word.replace("$$", "$") for word in pod["spec"]["containers"][0]["args"])
        assert COMMANDS[command].parse(words).arguments == [
            NAME if role == "chief" else f"{service['metadata']['name']}:2222"
        ]


def test_the_slurm_script_checkpoints_on_sigterm(run, start, tmp_path):
    """Under bash alone, with the variables that Slurm gives a job on one node."""
    (tmp_path / "job.sh").write_text(
        run("deploy", "slurm", NAME, "--hosts", 1, *TINY).out.replace("0.0.0.0", "127.0.0.1")
    )
    job = start(
        "job.sh", command=["bash"], env={"SLURM_JOB_ID": str(os.getpid()), "SLURM_JOB_NUM_NODES": "1", "PATH": PATH}
    )
    seen = eventually(lambda: updates_seen(tmp_path / "log" / NAME))
    job.popen.terminate()
    job.finish()
    assert run("status", NAME, "--json").json["updates"] >= seen
    assert not (tmp_path / "x").exists()


def test_an_evicted_chief_checkpoints_and_a_finished_one_stays(run, start, tmp_path):
    command = kubernetes(run)["StatefulSet", "chief"]["spec"]["template"]["spec"]["containers"][0]["command"]
    words = ["chief", "r", "--listen", "127.0.0.1:0", *TINY, "--testers", 0]
    pod = start(*words, command=command, env={"PATH": PATH})
    seen = eventually(lambda: updates_seen(tmp_path / "log" / "r"))
    pod.popen.terminate()
    pod.finish()
    assert newest(tmp_path).state.total.updates >= seen
    pod = start(*words, "--positions", 100, command=command, env={"PATH": PATH})
    eventually(lambda: [child.name() for child in pod.family()] == ["sleep"])
    assert "Play it" in pod.out


def kubernetes(run, *flags):
    objects = yaml.safe_load_all(run("deploy", "kubernetes", *flags).out)
    return {(each["kind"], each["metadata"]["name"].rpartition("-")[2]): each for each in objects}


def test_the_runs_volume_is_where_it_was_asked_for_and_no_object_that_a_delete_would_take(run):
    objects = kubernetes(run, "--runs_dir", "/mnt/runs")
    chief = objects["StatefulSet", "chief"]["spec"]
    container = chief["template"]["spec"]["containers"][0]
    assert {"name": chief["volumeClaimTemplates"][0]["metadata"]["name"], "mountPath": "/mnt/runs"} in container[
        "volumeMounts"
    ]
    assert "PersistentVolumeClaim" not in {kind for kind, _ in objects}
    assert (container["imagePullPolicy"], "[::]:2222" in container["args"]) == ("Always", True)
    settings = tomllib.loads(objects["ConfigMap", "settings"]["data"]["settings.toml"])
    assert settings["job"] and settings["runs_dir"] == "/mnt/runs"


def test_suites_and_engines_reach_the_testers_pod(run):
    objects = kubernetes(
        run, "--suites", INPUTS / "mate-suite.epd", "--engines", "stockfish", "--image", "host:5000/t:2"
    )
    container = objects["Deployment", "tester"]["spec"]["template"]["spec"]["containers"][0]
    given = COMMANDS["tester"].parse(container["args"][1:]).given
    assert (given["suites"], given["engines"]) == (("/suites/mate-suite.epd",), ("stockfish",))
    stored = objects["ConfigMap", "suites"]["binaryData"]["mate-suite.epd"]
    assert base64.b64decode(stored) == (INPUTS / "mate-suite.epd").read_bytes()
    assert container["imagePullPolicy"] == "IfNotPresent"


def test_slurm_workers_get_their_cores_and_an_address_where_nodes_are_private(run, tmp_path):
    script = run("deploy", "slurm", "--cores", 6, "--minutes", "inf").out
    assert "#SBATCH --mem=3840M\n" in script
    assert "no-kill" not in script  # with it, Slurm would not requeue a job whose chief's node has died
    fakes = 'scontrol() { return 1; }; srun() { echo "$@"; }; tdleaf() { echo "$@"; cat "${@: -1}"; }\n'
    job = {"SLURM_JOB_ID": "7", "SLURM_JOB_NUM_NODES": "4", "SLURMD_NODENAME": "node3", "SLURM_CPUS_PER_TASK": "6"}
    said = run("-c", f"{fakes}{script}wait", command=["bash"], env=job).out
    for expected in ("tdleaf worker node3:10007 --workers 6", "--job slurm-7", "workers = 6"):
        assert expected in said
