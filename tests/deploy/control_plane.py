"""The manifests against a real Kubernetes control plane on loopback. `make test-kubernetes` runs this file.

There is no kubelet, so pods are scheduled but never started.
"""

import base64
import json
import lzma
import subprocess

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from support import Process, eventually, free_port, program, random_game


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder, (store, peer, api) = tmp_path_factory.mktemp("kubernetes"), (free_port() for _ in range(3))
    key = rsa.generate_private_key(65537, 2048)
    plain = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    (folder / "key").write_bytes(key.private_bytes(*plain))
    (folder / "tokens").write_text("dummy,admin,1,system:masters\n")
    config = {
        "clusters": [
            {"name": "c", "cluster": {"server": f"https://127.0.0.1:{api}", "insecure-skip-tls-verify": True}}
        ],
        "users": [{"name": "u", "user": {"token": "dummy"}}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "x",
    }
    (folder / "config").write_text(json.dumps(config))
    client = "--kubeconfig=config --secure-port=0 --leader-elect=false"
    flags = {
        "etcd": f"--listen-client-urls=http://127.0.0.1:{store} --advertise-client-urls=http://127.0.0.1:{store} "
        f"--listen-peer-urls=http://127.0.0.1:{peer}",
        "kube-apiserver": f"--etcd-servers=http://127.0.0.1:{store} --bind-address=127.0.0.1 --secure-port={api} "
        "--advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=. --token-auth-file=tokens "
        "--service-account-key-file=key --service-account-signing-key-file=key --service-account-issuer=test "
        "--service-cluster-ip-range=10.0.0.0/24 --disable-admission-plugins=TaintNodesByCondition",
        "kube-controller-manager": f"{client} --controllers=*,-node-lifecycle-controller",
        "kube-scheduler": client,
    }

    def kubectl(*words, text=None, check=True):
        command = [program("kubectl"), "--kubeconfig=config", "--cache-dir=cache", *words]
        done = subprocess.run(command, cwd=folder, input=text, text=True, capture_output=True)
        assert done.returncode == 0 or not check, done.stderr
        return done.stdout

    servers = []
    try:
        for name, own in flags.items():
            servers.append(Process(own.split(), folder, [program(name)]))
            if name == "kube-apiserver":
                eventually(lambda: kubectl("get", "--raw=/readyz", check=False) == "ok")
        yield kubectl
    finally:
        for server in servers:
            server.end()


def get(kubectl, *words):
    return json.loads(kubectl("get", *words, "--output=json", "--ignore-not-found") or "{}")


def add_node(kubectl, name, cores):
    room = {"cpu": str(cores), "memory": "64Gi", "pods": "100"}
    node = {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name},
        "status": {"capacity": room, "allocatable": room},
    }
    kubectl("create", "--filename=-", text=json.dumps(node))


def test_an_evicted_chief_finds_another_node_and_a_second_deployment_replaces_every_pod(run, kubectl):
    def chief():
        return get(kubectl, "pod", "tdleaf-big-chief-0").get("spec", {})

    def templates():
        return [each["spec"]["template"] for each in get(kubectl, "statefulsets,deployments")["items"]]

    volume = {"capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/unused"}}
    kubectl(
        "create",
        "--filename=-",
        text=json.dumps({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "v"}, "spec": volume}),
    )
    add_node(kubectl, "first", cores=8)
    manifests = run("deploy", "kubernetes", "big", "--hosts", 1, "--cores", 1, "--image", "tdleaf:1").out
    kubectl("apply", "--filename=-", text=manifests)
    eventually(lambda: chief().get("nodeName") == "first")

    kubectl("cordon", "first")
    add_node(kubectl, "second", cores=8)
    kubectl("delete", "pod", "tdleaf-big-chief-0", "--force")
    eventually(lambda: chief().get("nodeName") == "second")

    for image in ("tdleaf:1", "tdleaf:2"):
        before = templates()
        kubectl("apply", "--filename=-", text=run("deploy", "kubernetes", "big", "--hosts", 1, "--image", image).out)
        assert [old != new for old, new in zip(before, templates(), strict=True)] == [True] * 3
    eventually(lambda: "deletionTimestamp" in get(kubectl, "pod", "tdleaf-big-chief-0")["metadata"])

    kubectl("delete", "--filename=-", "--wait=false", text=manifests)
    assert "deletionTimestamp" not in get(kubectl, "pvc", "runs-tdleaf-big-chief-0")["metadata"]


@pytest.mark.parametrize("name", ["1e-3", "08", "y", "0o7", "My run: $(x)"])
def test_any_name_of_a_run_is_accepted(run, kubectl, name):
    kubectl("apply", "--dry-run=server", "--filename=-", text=run("deploy", "kubernetes", name).out)


def test_a_suite_of_700_kb_is_accepted(run, kubectl, tmp_path):
    text = "".join(f'{board.epd()} id "x";\n' for seed in range(120) for board in random_game(seed))[:700_000]
    (tmp_path / "s.epd").write_text(text)
    kubectl("apply", "--filename=-", text=run("deploy", "kubernetes", "s", "--suites", "s.epd").out)
    stored = get(kubectl, "configmap", "tdleaf-s-suites")["binaryData"]["s.epd"]
    assert (len(text), lzma.decompress(base64.b64decode(stored)).decode()) == (700_000, text)
