"""Kubernetes manifests. They are built as data, so that nothing a user gives can change their shape."""

import base64
import hashlib
import lzma
import re
import secrets
from pathlib import Path
from typing import Any

import yaml

from tdleaf.cluster.gate.sockets import DEFAULT_PORT
from tdleaf.config.settings_file import settings_text
from tdleaf.deploy import Fleet, memory_megabytes
from tdleaf.errors import InputError
from tdleaf.runs.folder import is_remote

Manifest = dict[str, Any]
_GRACE_SECONDS = 90
_WAIT_SECONDS = 3600
_USER = 1000  # as in the Dockerfile
_MAX_SUITE_BYTES = 190_000  # `kubectl apply` copies a ConfigMap, in base64, into an annotation of 256 KiB
_TOO_LARGE = "The suites are too large for a manifest. Put them in the image, and give their paths there."
_TESTER_SETTINGS = ("suites", "engines", "engine_movetime_ms")
_RUNS_FOLDER = "/runs"
# When training is done, the pod stays, so that `kubectl cp` can fetch the run.
_STAY_WHEN_DONE = """trap 'kill $!; wait $!; exit $?' TERM; tdleaf "$@" & wait $! || exit; sleep infinity & wait $!"""


def object_name(run: str) -> str:
    """Kubernetes allows few characters in a name, so a run's that had to change gets a hash as well."""
    plain = re.sub("[^a-z0-9]+", "-", run.lower())[:30].strip("-")
    digest = "" if plain == run else hashlib.sha256(run.encode()).hexdigest()[:6]
    return "-".join(filter(None, ["tdleaf", plain, digest]))


def _pull_policy(image: str) -> str:
    """An image without a fixed tag may have changed since a node pulled it."""
    last_part = image.rpartition("/")[2]
    return "IfNotPresent" if ":" in last_part and not last_part.endswith(":latest") else "Always"


def _compressed(path: Path) -> bytes:
    """The tester reads a compressed suite as it does a plain one."""
    if path.stat().st_size > 100 * _MAX_SUITE_BYTES:
        raise InputError(_TOO_LARGE)
    data = path.read_bytes()
    return min(data, lzma.compress(data), key=len)


class _Dumper(yaml.SafeDumper):
    """Quotes all text. Kubernetes would take a bare 1e-3, 08 or y for a number or a truth value."""


_Dumper.add_representer(str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, style='"'))


class _Manifests:
    def __init__(self, fleet: Fleet, image: str) -> None:
        self._fleet = fleet
        self._image = image
        self._name = object_name(fleet.run)
        self._job = f"kubernetes-{secrets.token_hex(6)}"

    def _labels(self, role: str) -> dict[str, str]:
        return {"app.kubernetes.io/instance": self._name, "app.kubernetes.io/component": role}

    def _object(self, version: str, kind: str, role: str, **body: Any) -> Manifest:
        metadata = {"name": f"{self._name}-{role}", "labels": self._labels(role)}
        return {"apiVersion": version, "kind": kind, "metadata": metadata, **body}

    def _pod(self, role: str, arguments: list[str], cores: int, **more: Any) -> Manifest:
        """tdleaf starts a worker for each core of the CPU limit. `more` are fields of the container."""
        token = {"secretKeyRef": {"name": f"{self._name}-token", "key": "token"}}
        container = {
            "name": role,
            "image": self._image,
            "imagePullPolicy": _pull_policy(self._image),
            "args": [argument.replace("$", "$$") for argument in arguments],  # else $(NAME) would be expanded
            "env": [{"name": "TDLEAF_TOKEN", "valueFrom": token}],
            "resources": {
                "requests": {"cpu": str(cores), "memory": f"{memory_megabytes(cores)}Mi"},
                "limits": {"cpu": str(cores)},
            },
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        }
        spec = {
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": _USER,
                "fsGroup": _USER,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "terminationGracePeriodSeconds": _GRACE_SECONDS,
            "containers": [container | more],
        }
        # Each deployment has a new token. This annotation changes with it, so that every pod is replaced.
        return {"metadata": {"labels": self._labels(role), "annotations": {"tdleaf/job": self._job}}, "spec": spec}

    def _joining_pod(self, role: str, cores: int, flags: list[str], **more: Any) -> Manifest:
        arguments = [role, f"{self._name}-chief:{DEFAULT_PORT}", f"--wait_seconds={_WAIT_SECONDS}", *flags]
        return self._pod(role, arguments, cores, **more)

    def _replicas(self, role: str, count: int, pod: Manifest) -> Manifest:
        return {"replicas": count, "selector": {"matchLabels": self._labels(role)}, "template": pod}

    def chief(self) -> list[Manifest]:
        """A StatefulSet, because its volume outlasts `kubectl delete`.

        With `job`, a chief that is replaced gets only the rest of its limit.
        """
        usual = {"workers": 0, "testers": 0, "wait_seconds": _WAIT_SECONDS, "job": self._job, "runs_dir": _RUNS_FOLDER}
        usual |= {"mode": "gpu"} if self._fleet.gpus else {}  # the cards are in the workers' pods
        settings: dict[str, Any] = usual | {
            name: value for name, value in self._fleet.settings.items() if name not in (*_TESTER_SETTINGS, "gpus")
        }
        pod = self._pod(
            "chief",
            ["chief", self._fleet.run, "--listen", f"[::]:{DEFAULT_PORT}", "--config", "/settings/settings.toml"],
            2 + settings["workers"],
            command=["sh", "-c", _STAY_WHEN_DONE, "sh"],
            volumeMounts=[{"name": "settings", "mountPath": "/settings"}],
            ports=[{"containerPort": DEFAULT_PORT}],
        )
        pod["spec"]["volumes"] = [{"name": "settings", "configMap": {"name": f"{self._name}-settings"}}]
        container, runs_dir = pod["spec"]["containers"][0], settings["runs_dir"]
        # With the usual policy, a chief that keeps failing would never be replaced by a mended one.
        chief = self._replicas("chief", 1, pod) | {
            "serviceName": f"{self._name}-chief",
            "podManagementPolicy": "Parallel",
        }
        if is_remote(runs_dir):
            container["envFrom"] = [{"secretRef": {"name": f"{self._name}-s3", "optional": True}}]
        elif runs_dir.startswith("/"):
            container["volumeMounts"].append({"name": "runs", "mountPath": runs_dir})
            claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}}
            chief["volumeClaimTemplates"] = [{"metadata": {"name": "runs"}, "spec": claim}]
        else:
            raise InputError(f"In a pod, --runs_dir must be a full path or begin with s3://, not {runs_dir!r}.")
        service = {"selector": self._labels("chief"), "ports": [{"port": DEFAULT_PORT}]}
        return [
            self._object("v1", "Secret", "token", stringData={"token": secrets.token_hex(16)}),
            self._object("v1", "ConfigMap", "settings", data={"settings.toml": settings_text(settings)}),
            self._object("v1", "Service", "chief", spec=service),
            self._object("apps/v1", "StatefulSet", "chief", spec=chief),
        ]

    def workers(self) -> list[Manifest]:
        flags = self._fleet.flags("gpus", "game", "rule", "allow_unprotected_ps")
        pod = self._joining_pod("worker", self._fleet.cores, flags)
        if self._fleet.gpus:
            pod["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] = str(self._fleet.gpus)
        return [self._object("apps/v1", "Deployment", "worker", spec=self._replicas("worker", self._fleet.hosts, pod))]

    def tester(self) -> list[Manifest]:
        """A suite that is on this machine travels in a ConfigMap. Any other must be in the image."""
        settings = self._fleet.settings
        files: dict[str, str] = {}
        flags = self._fleet.flags("game", "engine_movetime_ms", "allow_unprotected_ps")
        flags += [f"--engines={command}" for command in settings.get("engines", ())]
        for path in map(Path, settings.get("suites", ())):
            if path.is_file():
                key = re.sub(r"[^\w.-]|^\.", "-", path.name, flags=re.ASCII)
                key = f"{len(files)}-{key}" if key in files else key
                files[key] = base64.b64encode(_compressed(path)).decode()
                flags.append(f"--suites=/suites/{key}")
            else:
                flags.append(f"--suites={path}")
        if sum(map(len, files.values())) * 3 / 4 > _MAX_SUITE_BYTES:
            raise InputError(_TOO_LARGE)
        pod, objects = self._joining_pod("tester", 1, flags), []
        if files:
            pod["spec"]["containers"][0]["volumeMounts"] = [{"name": "suites", "mountPath": "/suites"}]
            pod["spec"]["volumes"] = [{"name": "suites", "configMap": {"name": f"{self._name}-suites"}}]
            objects.append(self._object("v1", "ConfigMap", "suites", binaryData=files))
        return [*objects, self._object("apps/v1", "Deployment", "tester", spec=self._replicas("tester", 1, pod))]


def manifests(fleet: Fleet, image: str) -> str:
    parts = _Manifests(fleet, image)
    return yaml.dump_all([*parts.chief(), *parts.workers(), *parts.tester()], Dumper=_Dumper, sort_keys=False)
