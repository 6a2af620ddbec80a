"""Kubernetes manifests. They are built as data, so that nothing a user gives can change their shape."""

import hashlib
import re
import secrets
from collections.abc import Mapping
from typing import Any

import yaml

from tdleaf.cluster.gate.sockets import DEFAULT_PORT
from tdleaf.config.settings_file import settings_text
from tdleaf.runs.folder import is_remote

_GRACE_SECONDS = 60
_USER = 1000  # as in the Dockerfile
# tdleaf exits 0 after SIGTERM, which a Job would take for the end of its work.
_FAIL_ON_SIGTERM = """trap 'kill $!; wait $!; exit 143' TERM; tdleaf "$@" & wait $!"""
_PATIENCE = ["--wait_seconds", "3600"]


def object_name(run: str) -> str:
    """Kubernetes allows few characters in a name, so a run's that had to change gets a hash as well."""
    plain = re.sub("[^a-z0-9]+", "-", run.lower())[:30].strip("-")
    return "-".join(filter(None, ["tdleaf", plain, hashlib.sha256(run.encode()).hexdigest()[:6] * (plain != run)]))


class _Manifests:
    def __init__(self, run: str, image: str) -> None:
        self.name, self._image = object_name(run), image

    def labels(self, role: str) -> dict[str, str]:
        return {"app.kubernetes.io/instance": self.name, "app.kubernetes.io/component": role}

    def object(self, version: str, kind: str, role: str, **body: Any) -> dict[str, Any]:
        return {
            "apiVersion": version,
            "kind": kind,
            "metadata": {"name": f"{self.name}-{role}", "labels": self.labels(role)},
            **body,
        }

    def pod(self, role: str, arguments: list[str], cores: int, **more: Any) -> dict[str, Any]:
        """tdleaf starts a worker for each core of the CPU limit."""
        resources = {"cpu": str(cores), "memory": f"{1536 + 128 * cores}Mi"}
        container = {
            "name": role,
            "image": self._image,
            "imagePullPolicy": "IfNotPresent",
            "args": [argument.replace("$", "$$") for argument in arguments],  # else $(NAME) would be expanded
            "env": [
                {"name": "TDLEAF_TOKEN", "valueFrom": {"secretKeyRef": {"name": f"{self.name}-token", "key": "token"}}}
            ],
            "resources": {"requests": resources, "limits": {"cpu": str(cores)}},
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        }
        security = {
            "runAsNonRoot": True,
            "runAsUser": _USER,
            "fsGroup": _USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        }
        spec = {"securityContext": security, "automountServiceAccountToken": False, "enableServiceLinks": False}
        spec |= {"terminationGracePeriodSeconds": _GRACE_SECONDS, "containers": [container | more]}
        return {"metadata": {"labels": self.labels(role)}, "spec": spec}

    def deployment(self, role: str, replicas: int, cores: int, flags: list[str]) -> dict[str, Any]:
        template = self.pod(role, [role, f"{self.name}-chief:{DEFAULT_PORT}", *_PATIENCE, *flags], cores)
        spec = {"replicas": replicas, "selector": {"matchLabels": self.labels(role)}, "template": template}
        return self.object("apps/v1", "Deployment", role, spec=spec)


def manifests(run: str, settings: Mapping[str, Any], hosts: int, cores: int, image: str) -> str:
    build, in_store = _Manifests(run, image), is_remote(settings.get("runs_dir", ""))
    name, game = build.name, ["--game", settings["game"]] if "game" in settings else []
    stored: dict[str, Any] = {"workers": 0, "testers": 0, "wait_seconds": 3600, **settings} | (
        {} if in_store else {"runs_dir": "/runs"}
    )
    mounts = [
        {"name": "settings", "mountPath": "/settings"},
        *([] if in_store else [{"name": "runs", "mountPath": "/runs"}]),
    ]
    keys = {"envFrom": [{"secretRef": {"name": f"{name}-s3", "optional": True}}]} if in_store else {}
    arguments = ["chief", run, "--config", "/settings/settings.toml"]
    chief = build.pod(
        "chief", arguments, 2 + stored["workers"], volumeMounts=mounts, ports=[{"containerPort": DEFAULT_PORT}], **keys
    )
    volumes = [{"name": "settings", "configMap": {"name": f"{name}-settings"}}]
    volumes += [] if in_store else [{"name": "runs", "persistentVolumeClaim": {"claimName": f"{name}-runs"}}]
    chief["spec"]["containers"][0]["command"] = ["sh", "-c", _FAIL_ON_SIGTERM, "sh"]
    chief["spec"] |= {"restartPolicy": "Never", "volumes": volumes}
    # An evicted chief is replaced, once it has let go of the run; a wrong setting is not tried again.
    rules = [
        {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
        {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [2]}},
    ]
    job = {"backoffLimit": 6, "podReplacementPolicy": "Failed", "podFailurePolicy": {"rules": rules}, "template": chief}
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}}
    objects = [
        build.object("v1", "Secret", "token", stringData={"token": secrets.token_hex(16)}),
        build.object("v1", "ConfigMap", "settings", data={"settings.toml": settings_text(stored)}),
        *([] if in_store else [build.object("v1", "PersistentVolumeClaim", "runs", spec=claim)]),
        build.object(
            "v1", "Service", "chief", spec={"selector": build.labels("chief"), "ports": [{"port": DEFAULT_PORT}]}
        ),
        build.object("batch/v1", "Job", "chief", spec=job),
        build.deployment("worker", hosts, cores, game),
        build.deployment("tester", 1, 1, game),
    ]
    return yaml.safe_dump_all(objects, sort_keys=False)
