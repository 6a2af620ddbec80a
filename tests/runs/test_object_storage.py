"""Against a real S3 server, SeaweedFS, on loopback."""

import json
import signal

import pytest
import s3fs
from support import SMALL, Process, eventually, free_port, program

KEYS = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy-secret", "AWS_DEFAULT_REGION": "us-east-1"}
RUNS = ["--runs_dir", "s3://bucket/some/runs"]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("s3"), free_port()
    user = {"name": "user", "credentials": [{"accessKey": "dummy", "secretKey": "dummy-secret"}], "actions": ["Admin"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    ports = [f"-{part}.port{kind}={free_port()}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
    flags = [
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-dir=.",
        "-s3",
        "-s3.config=users.json",
        "-master.volumeSizeLimitMB=64",
    ]
    flags += ["-s3.port.iceberg=0", "-master.telemetry=false"]
    server = Process(
        ["server", *flags, *ports, f"-s3.port={port}", f"-s3.port.grpc={free_port()}"], folder, [program("weed")]
    )
    endpoint = f"http://127.0.0.1:{port}"
    server.files = s3fs.S3FileSystem(
        key="dummy", secret="dummy-secret", endpoint_url=endpoint, use_listings_cache=False
    )
    server.env = KEYS | {"AWS_ENDPOINT_URL": endpoint, "AWS_EC2_METADATA_DISABLED": "true"}

    def takes_writes():
        try:
            server.files.makedirs("bucket", exist_ok=True)
            server.files.pipe_file("bucket/probe", b"x" * 10_000)
        except Exception:
            return False
        return True

    try:
        eventually(takes_writes)
        yield server
    finally:
        server.end()


def stored_updates(store):
    return max(
        (int(path.split("/")[-2]) for path in store.files.glob("bucket/some/runs/r/checkpoints/*/manifest.json")),
        default=0,
    )


def test_a_run_rides_out_an_outage_is_killed_and_resumes_elsewhere(store, start, run, tmp_path):
    def on(machine):
        (tmp_path / machine).mkdir(exist_ok=True)
        return {"cwd": tmp_path / machine, "env": store.env | {"XDG_STATE_HOME": str(tmp_path / machine)}}

    first = start("train", "r", *RUNS, *SMALL, "--checkpoint_seconds", 1, "--testers", 0, **on("first"))
    before = eventually(lambda: stored_updates(store))
    assert "already being trained" in run("train", "r", *RUNS, status=2, **on("second")).err
    store.popen.send_signal(signal.SIGSTOP)
    try:
        first.says("Cannot write to s3://")
        during = max(int(path.name) for path in (tmp_path / "first").glob("**/checkpoints/*[0-9]"))
    finally:
        store.popen.send_signal(signal.SIGCONT)
    first.says("has caught up")
    first.end()
    assert (reached := stored_updates(store)) >= during > before

    second = run("train", "r", *RUNS, "--positions", 20_000, "--workers", 1, **on("second"))
    assert f"Resuming from update {reached}," in second.err
    assert run("status", "r", *RUNS, "--json", **on("third")).json["updates"] > reached
    assert (
        run(
            "match", "r", "s3://bucket/some/runs/r@latest", *RUNS, "--games", 2, "--depth", 1, "--json", **on("third")
        ).json["games"]
        == 2
    )
    run("report", "r", *RUNS, **on("third"))
    assert "plays itself" in (tmp_path / "third" / "report.html").read_text()


@pytest.mark.parametrize(
    ("place", "secret", "status", "complaint"),
    [
        ("s3://absent/runs", "dummy-secret", 2, "no bucket 'absent'"),
        ("s3://bucket/runs", "wrong", 2, "AWS_SECRET_ACCESS_KEY"),
    ],
)
def test_a_wrong_store_fails_at_the_start(store, run, tmp_path, place, secret, status, complaint):
    env = store.env | {"AWS_SECRET_ACCESS_KEY": secret, "XDG_STATE_HOME": str(tmp_path)}
    done = run("train", "r", "--runs_dir", place, env=env, status=status)
    assert complaint in done.err
    assert "Training" not in done.err
