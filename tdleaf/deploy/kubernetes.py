"""Kubernetes manifests. They are built as data, so that nothing a user gives can change their shape."""

import base64
import hashlib
import os
import re
import secrets
from pathlib import Path
from typing import Any

import yaml

from tdleaf.cluster.gate.sockets import DEFAULT_PORT
from tdleaf.config.settings_file import settings_text
from tdleaf.deploy.fleet import Fleet, memory_megabytes
from tdleaf.errors import InputError
from tdleaf.runs.folder import is_remote

Manifest = dict[str, Any]
_GRACE_SECONDS = 90
_WAIT_SECONDS = 3600
_USER = 1000  # as in the Dockerfile
_MAX_SUITE_BYTES = 700_000  # a ConfigMap holds 1 MiB
_TESTER_SETTINGS = ("suites", "engines", "engine_movetime_ms")
_RUNS_MOUNT = {"name": "runs", "mountPath": "/runs"}
# tdleaf exits 0 after SIGTERM, which a Job would take for the end of its work.
_FAIL_ON_SIGTERM = """trap 'kill $!; wait $!; exit 143' TERM; tdleaf "$@" & wait $!"""


def object_name(run: str) -> str:
    """Kubernetes allows few characters in a name, so a run's that had to change gets a hash as well."""
    plain = re.sub("[^a-z0-9]+", "-", run.lower())[:30].strip("-")
    digest = "" if plain == run else hashlib.sha256(run.encode()).hexdigest()[:6]
    return "-".join(filter(None, ["tdleaf", plain, digest]))


def _pull_policy(image: str) -> str:
    """An image without a fixed tag may have changed since a node pulled it."""
    last_part = image.rpartition("/")[2]
    return "IfNotPresent" if ":" in last_part and not last_part.endswith(":latest") else "Always"


class _Manifests:
    def __init__(self, fleet: Fleet, image: str) -> None:
        self._fleet = fleet
        self._image = image
        self._name = object_name(fleet.run)
        self._is_in_store = is_remote(fleet.settings.get("runs_dir", ""))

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
        return {"metadata": {"labels": self._labels(role)}, "spec": spec}

    def _joining_pod(self, role: str, cores: int, flags: list[str], **more: Any) -> Manifest:
        arguments = [role, f"{self._name}-chief:{DEFAULT_PORT}", f"--wait_seconds={_WAIT_SECONDS}", *flags]
        return self._pod(role, arguments, cores, **more)

    def _replicas(self, role: str, count: int, pod: Manifest) -> Manifest:
        return {"replicas": count, "selector": {"matchLabels": self._labels(role)}, "template": pod}

    def storage(self) -> list[Manifest]:
        """A StatefulSet's volume outlasts `kubectl delete`. Its idle pod is where `kubectl cp` finds the run."""
        if self._is_in_store:
            return []
        small = {"requests": {"cpu": "10m", "memory": "32Mi"}}
        pod = self._pod("files", ["infinity"], 1, command=["sleep"], volumeMounts=[_RUNS_MOUNT], resources=small)
        pod["spec"]["terminationGracePeriodSeconds"] = 1
        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}}
        spec = self._replicas("files", 1, pod) | {
            "serviceName": f"{self._name}-files",
            "volumeClaimTemplates": [{"metadata": {"name": "runs"}, "spec": claim}],
        }
        return [self._object("apps/v1", "StatefulSet", "files", spec=spec)]

    def _chief_pod(self, cores: int) -> Manifest:
        pod = self._pod(
            "chief",
            ["chief", self._fleet.run, "--config", "/settings/settings.toml"],
            cores,
            command=["sh", "-c", _FAIL_ON_SIGTERM, "sh"],
            volumeMounts=[{"name": "settings", "mountPath": "/settings"}],
            ports=[{"containerPort": DEFAULT_PORT}],
        )
        spec, container = pod["spec"], pod["spec"]["containers"][0]
        spec["restartPolicy"] = "Never"
        spec["volumes"] = [{"name": "settings", "configMap": {"name": f"{self._name}-settings"}}]
        if self._is_in_store:
            container["envFrom"] = [{"secretRef": {"name": f"{self._name}-s3", "optional": True}}]
        else:
            container["volumeMounts"].append(dict(_RUNS_MOUNT))
            spec["volumes"].append(
                {"name": "runs", "persistentVolumeClaim": {"claimName": f"runs-{self._name}-files-0"}}
            )
            beside = {"labelSelector": {"matchLabels": self._labels("files")}, "topologyKey": "kubernetes.io/hostname"}
            spec["affinity"] = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [beside]}}
        return pod

    def chief(self) -> list[Manifest]:
        """With `job`, a chief that is replaced gets only the rest of its limit."""
        usual = {"workers": 0, "testers": 0, "wait_seconds": _WAIT_SECONDS, "job": f"kubernetes-{secrets.token_hex(6)}"}
        settings: dict[str, Any] = usual | {
            name: value for name, value in self._fleet.settings.items() if name not in _TESTER_SETTINGS
        }
        if not self._is_in_store:
            settings["runs_dir"] = _RUNS_MOUNT["mountPath"]
        # An evicted chief is replaced, once it has let go of the run; a wrong setting is not tried again.
        rules = [
            {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
            {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [2]}},
        ]
        job = {
            "backoffLimit": 6,
            "podReplacementPolicy": "Failed",
            "podFailurePolicy": {"rules": rules},
            "template": self._chief_pod(2 + settings["workers"]),
        }
        service = {"selector": self._labels("chief"), "ports": [{"port": DEFAULT_PORT}]}
        return [
            self._object("v1", "Secret", "token", stringData={"token": secrets.token_hex(16)}),
            self._object("v1", "ConfigMap", "settings", data={"settings.toml": settings_text(settings)}),
            self._object("v1", "Service", "chief", spec=service),
            self._object("batch/v1", "Job", "chief", spec=job),
        ]

    def workers(self) -> list[Manifest]:
        pod = self._joining_pod("worker", self._fleet.cores, self._fleet.flags("game", "rule"))
        return [self._object("apps/v1", "Deployment", "worker", spec=self._replicas("worker", self._fleet.hosts, pod))]

    def tester(self) -> list[Manifest]:
        """A suite that is on this machine travels in a ConfigMap. Any other must be in the image."""
        settings = self._fleet.settings
        files: dict[str, str] = {}
        flags = self._fleet.flags("game", "engine_movetime_ms")
        flags += [f"--engines={command}" for command in settings.get("engines", ())]
        local = [Path(path) for path in settings.get("suites", ()) if os.path.isfile(path)]
        if sum(path.stat().st_size for path in local) > _MAX_SUITE_BYTES:
            raise InputError(
                "The suites are too large for a manifest. Put them in the image, and give their paths there."
            )
        for path in map(Path, settings.get("suites", ())):
            if path in local:
                key = re.sub(r"[^\w.-]|^\.", "-", path.name, flags=re.ASCII)
                key = f"{len(files)}-{key}" if key in files else key
                files[key] = base64.b64encode(path.read_bytes()).decode()
                flags.append(f"--suites=/suites/{key}")
            else:
                flags.append(f"--suites={path}")
        pod, objects = self._joining_pod("tester", 1, flags), []
        if files:
            pod["spec"]["containers"][0]["volumeMounts"] = [{"name": "suites", "mountPath": "/suites"}]
            pod["spec"]["volumes"] = [{"name": "suites", "configMap": {"name": f"{self._name}-suites"}}]
            objects.append(self._object("v1", "ConfigMap", "suites", binaryData=files))
        return [*objects, self._object("apps/v1", "Deployment", "tester", spec=self._replicas("tester", 1, pod))]


def manifests(fleet: Fleet, image: str) -> str:
    parts = _Manifests(fleet, image)
    return yaml.safe_dump_all([*parts.storage(), *parts.chief(), *parts.workers(), *parts.tester()], sort_keys=False)
