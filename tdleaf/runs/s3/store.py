"""A run's objects. Each write names the version that it replaces, so a request that arrives late undoes nothing."""

import contextlib
import email.utils
import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tdleaf.errors import Error, InputError

CLIENT_OPTIONS: dict[str, Any] = {
    # The defaults would retry for minutes. A store may take 15 s over its first write.
    "connect_timeout": 4,
    "read_timeout": 25,
    "retries": {"total_max_attempts": 2},
    # Some S3-compatible stores reject the checksums that are otherwise sent.
    "request_checksum_calculation": "when_required",
    "response_checksum_validation": "when_required",
}
_KEYS = "Check the bucket, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
# The store forbids these requests, but a later launch with the same keys may succeed.
_PASSING = {"RequestTimeTooSkewed": "Set this machine's clock.", "ExpiredToken": "Fetch new credentials."}
_PASSING |= {"RequestExpired": _PASSING["RequestTimeTooSkewed"], "TokenRefreshRequired": _PASSING["ExpiredToken"]}


class Conflict(Exception):
    """The object is not the version that the write expected."""


@dataclass(frozen=True)
class Version:
    etag: str
    age_seconds: float  # by the store's own clock


@functools.cache
def client(process_id: int) -> Any:
    """Each process has its own, because a forked child must not share its parent's connections."""
    try:
        import botocore.config
        import botocore.session
    except ImportError as error:
        raise InputError("s3:// needs an extra package. Run: pip install 'tdleaf[s3]'") from error
    return botocore.session.get_session().create_client("s3", config=botocore.config.Config(**CLIENT_OPTIONS))


def _status(error: BaseException | None) -> int | None:
    return (getattr(error, "response", None) or {}).get("ResponseMetadata", {}).get("HTTPStatusCode")


class Store:
    """The objects under `place`, which is s3://BUCKET/PREFIX. Names are relative to it, and ETags have no quotes."""

    def __init__(self, place: str) -> None:
        self.place = place
        self._bucket, _, prefix = place.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
        self._is_conditional = True
        self._quote = ""

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[Any]:
        """Gives the client, and turns its many kinds of failure into FileNotFoundError or one message."""
        try:
            yield client(os.getpid())
        except Error:
            raise
        except Exception as error:
            code = (getattr(error, "response", None) or {}).get("Error", {}).get("Code", "")
            if code == "NoSuchBucket":
                raise InputError(f"There is no bucket {self._bucket!r}. Create it, or change --runs_dir.") from error
            if _status(error) == 404:
                raise FileNotFoundError(self.place) from error
            kind = InputError if _status(error) == 403 and code not in _PASSING else Error
            raise kind(f"Cannot use {self.place}: {str(error).rstrip('.')}. {_PASSING.get(code, _KEYS)}") from error

    @property
    def endpoint(self) -> str:
        with self._reaching() as s3:
            return s3.meta.endpoint_url

    def _pages(self, prefix: str, **options: Any) -> list[Any]:
        with self._reaching() as s3:
            pages = s3.get_paginator("list_objects_v2")
            return list(pages.paginate(Bucket=self._bucket, Prefix=self._prefix + prefix, **options))

    def etags(self, prefix: str = "") -> dict[str, str]:
        """Of all the objects whose names begin with `prefix`."""
        objects = [each for page in self._pages(prefix) for each in page.get("Contents", ())]
        found = {each["Key"].removeprefix(self._prefix): each["ETag"].strip('"') for each in objects}
        return {name: etag for name, etag in found.items() if name and not name.endswith("/")}

    def children(self, folder: str) -> list[str]:
        prefix, paths = f"{folder}/" if folder else "", []
        for page in self._pages(prefix, Delimiter="/"):
            paths += [each["Key"] for each in page.get("Contents", ())]
            paths += [each["Prefix"] for each in page.get("CommonPrefixes", ())]
        return [name for path in paths if (name := path.removeprefix(self._prefix + prefix).rstrip("/"))]

    def get(self, name: str) -> tuple[bytes, Version] | None:
        with contextlib.suppress(FileNotFoundError), self._reaching() as s3:
            reply = s3.get_object(Bucket=self._bucket, Key=self._prefix + name)
            now = email.utils.parsedate_to_datetime(reply["ResponseMetadata"]["HTTPHeaders"]["date"])
            return reply["Body"].read(), Version(
                reply["ETag"].strip('"'), (now - reply["LastModified"]).total_seconds()
            )
        return None

    def put(self, name: str, data: bytes, replaces: str | None) -> str:
        """Writes over the version with the ETag `replaces`, or with None where there is none. Returns the new ETag.

        Amazon takes the ETag with or without quotes. Ceph takes it only without, and some stores only with them.
        """
        condition = {"IfMatch": f"{self._quote}{replaces}{self._quote}"} if replaces else {"IfNoneMatch": "*"}
        condition = condition if self._is_conditional else {}
        try:
            with self._reaching() as s3:
                return s3.put_object(Bucket=self._bucket, Key=self._prefix + name, Body=data, **condition)[
                    "ETag"
                ].strip('"')
        except (Error, FileNotFoundError) as error:
            status = _status(error.__cause__)
            if status in (409, 412) or (replaces and status == 404):
                raise Conflict(f"{name} has been changed by another writer") from error
            if status == 400 and "IfMatch" in condition and not self._quote:
                self._quote = '"'
            elif status in (400, 501) and condition:
                self._is_conditional = False
            else:
                raise
        return self.put(name, data, replaces)

    def delete(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError), self._reaching() as s3:
            s3.delete_object(Bucket=self._bucket, Key=self._prefix + name)
