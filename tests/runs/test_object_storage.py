"""Against a real S3 server, SeaweedFS, on loopback."""

import contextlib
import dataclasses
import json
import os
import signal
import time
from types import SimpleNamespace

import botocore.session
import pytest
from relay import Relay
from support import TINY, Process, eventually, free_port, program

from tdleaf.agents.schedule import for_new_run
from tdleaf.config.settings import Config
from tdleaf.errors import Error
from tdleaf.runs.checkpoints import RunState, newest_checkpoint, random_checkpoint, write_checkpoint
from tdleaf.runs.counters import Counters
from tdleaf.runs.description import Description, write_description
from tdleaf.runs.folder import RunFolder
from tdleaf.runs.lock import hold
from tdleaf.runs.s3 import lease, staging
from tdleaf.runs.s3 import store as stores
from tdleaf.runs.s3.mirror import Mirror
from tdleaf.runs.s3.store import Store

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
    server.s3 = botocore.session.get_session().create_client(
        "s3", "us-east-1", endpoint_url=endpoint, aws_access_key_id="dummy", aws_secret_access_key="dummy-secret"
    )
    server.port = port
    server.env = KEYS | {"AWS_ENDPOINT_URL": endpoint, "AWS_EC2_METADATA_DISABLED": "true"}

    def takes_writes():
        try:
            with contextlib.suppress(server.s3.exceptions.ClientError):
                server.s3.create_bucket(Bucket="bucket")
            server.s3.put_object(Bucket="bucket", Key="probe", Body=b"x" * 10_000)
        except Exception:
            return False
        return True

    try:
        eventually(takes_writes)
        yield server
    finally:
        server.end()


def stored_updates(store):
    found = store.s3.list_objects_v2(Bucket="bucket", Prefix="some/runs/r/checkpoints/").get("Contents", ())
    return max((int(each["Key"].split("/")[-2]) for each in found if each["Key"].endswith("manifest.json")), default=0)


def test_a_run_rides_out_an_outage_is_killed_and_resumes_elsewhere(store, start, run, tmp_path):
    def on(machine):
        (tmp_path / machine).mkdir(exist_ok=True)
        return {"cwd": tmp_path / machine, "env": store.env | {"XDG_STATE_HOME": str(tmp_path / machine)}}

    first = start("train", "r", *RUNS, *TINY, "--checkpoint_seconds", 1, "--testers", 0, **on("first"))
    before = eventually(lambda: stored_updates(store))
    first.give_way()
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

    second = run("train", "r", *RUNS, "--positions", 2000, "--workers", 1, **on("second"))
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


@pytest.fixture
def relay(store, monkeypatch):
    with Relay(store.port) as relay:
        for name, value in (store.env | {"AWS_ENDPOINT_URL": relay.endpoint}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setitem(stores.CLIENT_OPTIONS, "retries", {"total_max_attempts": 1})
        monkeypatch.setattr(lease, "LEASE_SECONDS", 0)
        stores.client.cache_clear()
        yield relay
        stores.client.cache_clear()


def train_to(held, *updates):
    config = for_new_run(Config(game="tictactoe", hidden=2))
    write_description(held.path, Description(id="id", settings=dataclasses.asdict(config), writers=["a"]))
    for update in updates:
        state = RunState(counters={"main": Counters(updates=update)})
        write_checkpoint(held.path, dataclasses.replace(random_checkpoint(config), state=state))


def resumed_update(run, folder):
    with hold(folder) as held:
        staging.stage(run.store, held)
        checkpoint = newest_checkpoint(held.run)
        return checkpoint and checkpoint.state.total.updates


@pytest.mark.parametrize("lands", [False, True])
@pytest.mark.parametrize("uploaded", [(), (50, 51, 52, 53)], ids=["new", "thinned"])
def test_a_cut_at_each_request_of_an_upload_loses_nothing(relay, tmp_path, uploaded, lands):
    """After it, this machine goes on from its own newest checkpoint, and any other from a whole one."""
    for cut_at in range(100):
        run = RunFolder(f"s3://bucket/cuts/{len(uploaded)}-{lands}-{cut_at}")
        relay.cut(None)
        lease.Lease(run.store, "a").acquire()
        with hold(tmp_path / f"here-{cut_at}") as held:
            if uploaded:
                train_to(held, *uploaded)
                Mirror(run, held, "a").copy_changes()
            train_to(held, 54)
            relay.cut(cut_at, lands)
            with contextlib.suppress(Exception):
                Mirror(run, held, "a").copy_changes()
            was_whole = len(relay.requests) <= cut_at
        assert not any("checksum" in name.lower() for *_, headers in relay.requests for name in headers)
        relay.cut(None)
        assert resumed_update(run, tmp_path / f"here-{cut_at}") == 54
        elsewhere = resumed_update(run, tmp_path / f"elsewhere-{cut_at}")
        assert elsewhere in ((54,) if was_whole else (53, 54) if uploaded else (None, 54))
        if was_whole:
            break
    assert 6 < cut_at < 99


def test_a_writer_that_has_lost_its_lease_writes_nothing_more(relay, tmp_path):
    run = RunFolder("s3://bucket/leases/r")
    lease.Lease(run.store, "a").acquire()
    (second := lease.Lease(run.store, "b")).acquire()
    with hold(tmp_path / "a") as held:
        train_to(held, 1)
        for _ in ("while the other writes", "and when it has finished"):
            with pytest.raises(lease.LeaseLost):
                Mirror(run, held, "a").copy_changes()
            second.release()
    assert run.children("") == []


def test_a_copy_that_the_store_has_passed_by_is_kept_aside(relay, tmp_path):
    run = RunFolder("s3://bucket/aside/r")
    lease.Lease(run.store, "a").acquire()
    with hold(tmp_path / "other") as other, hold(tmp_path / "here") as here:
        train_to(other, 9)
        Mirror(run, other, "a").copy_changes()
        train_to(here, 5)
    assert resumed_update(run, tmp_path / "here") == 9
    assert newest_checkpoint(RunFolder(tmp_path / "here.kept")).state.total.updates == 5


def test_a_signal_to_every_process_still_uploads_the_last_checkpoint_after_a_quiet_outage(relay, start, run):
    process = start("train", "cut", *RUNS, *TINY, "--testers", 0, "--checkpoint_seconds", 1000)
    process.says("positions/s")
    relay.cut(0)
    process.says("Cannot write to s3://")
    relay.cut(None)
    os.killpg(process.popen.pid, signal.SIGTERM)
    process.finish()
    status = run("status", "cut", *RUNS, "--json")
    assert f"cut: {status.json['updates']:,} updates" in process.out
    assert not status.json["live"]


@pytest.mark.parametrize(
    ("code", "status", "advice"),
    [
        ("ExpiredToken", 1, "new credentials"),
        ("RequestTimeTooSkewed", 1, "clock"),
        ("AccessDenied", 2, "s3:DeleteObject"),
    ],
)
def test_only_a_refusal_that_will_last_is_a_wrong_call(relay, code, status, advice):
    relay.refuses = lambda headers: (403, code)
    with pytest.raises(Error, match=advice) as failure:
        staging.check_right_to_delete(Store("s3://bucket/any"))
    assert failure.value.exit_status == status


def test_a_store_that_refuses_quoted_etags_gets_the_run(relay, tmp_path):
    """As Ceph does."""
    relay.refuses = lambda headers: '"' in headers.get("If-Match", "") and (412, "PreconditionFailed")
    run = RunFolder("s3://bucket/ceph/r")
    lease.Lease(run.store, "a").acquire()
    with hold(tmp_path / "a") as held:
        train_to(held, 7)
        Mirror(run, held, "a").copy_changes()
    assert newest_checkpoint(run).state.total.updates == 7


def test_a_store_that_refuses_every_renewal_fails_at_the_start(relay):
    relay.refuses = lambda headers: "If-Match" in headers and (412, "PreconditionFailed")
    with pytest.raises(Error, match="refuses a conditional write"):
        lease.Lease(Store("s3://bucket/stubborn/r"), "a").acquire()
    assert sum(path.endswith("lease.json") for _, path, _ in relay.requests) < 10


def test_a_store_that_refuses_unquoted_etags_gets_the_run(relay):
    """As Cloudflare R2 is reported to do."""
    relay.refuses = lambda headers: '"' not in headers.get("If-Match", '"') and (400, "InvalidArgument")
    lease.Lease(Store("s3://bucket/r2/r"), "a").acquire()
    assert any('"' in headers.get("If-Match", "") for _, _, headers in relay.requests)


def test_a_store_without_conditional_writes_still_gets_only_one_writer(relay, monkeypatch):
    """The rival has looked before this trainer's write has landed."""

    def rival_writes_meanwhile(seconds):
        rival._write(None)

    relay.refuses = lambda headers: ("If-Match" in headers or "If-None-Match" in headers) and (501, "NotImplemented")
    monkeypatch.setattr(lease, "time", SimpleNamespace(monotonic=time.monotonic, sleep=rival_writes_meanwhile))
    own, rival = (lease.Lease(Store("s3://bucket/careless/r"), name) for name in "ab")
    with pytest.raises(Error, match="being trained"):
        own.acquire()
    rival.renew()
