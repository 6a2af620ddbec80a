"""A run's objects. Each write names the version that it replaces, so a request that arrives late undoes nothing."""

import email.utils
import logging
from dataclasses import dataclass
from typing import Any

from fsspec.asyn import sync

from tdleaf.errors import InputError
from tdleaf.runs.folder import RunFolder

_log = logging.getLogger(__name__)
_ANSWER_SECONDS, _SLOWEST_BYTES_PER_SECOND = 60, 50_000


class Conflict(Exception):
    """The object is not the version that the write expected."""


@dataclass(frozen=True)
class Version:
    etag: str
    age_seconds: float  # by the store's own clock


def _status(error: BaseException) -> int | None:
    """s3fs raises an OSError, with botocore's as its cause."""
    return getattr(error.__cause__, "response", {}).get("ResponseMetadata", {}).get("HTTPStatusCode")


class Store:
    """Names are relative to the run. Failures are botocore's, aiohttp's and the system's, which share no base."""

    def __init__(self, run: RunFolder) -> None:
        self.run = run
        self._bucket, _, self._prefix = run.root.partition("/")
        self._is_conditional = True

    def _call(self, method: str, seconds: float = _ANSWER_SECONDS, **arguments: Any) -> Any:
        """The client's own timeouts do not cover a store that takes a request and never answers."""
        files = self.run.files
        return sync(files.loop, files._call_s3, method, timeout=seconds, Bucket=self._bucket, **arguments)

    def _key(self, name: str) -> str:
        return f"{self._prefix}/{name}"

    def check_bucket(self) -> None:
        try:
            self._call("list_objects_v2", Prefix=self._prefix, MaxKeys=1)
        except FileNotFoundError as error:
            raise InputError(f"There is no bucket {self._bucket!r}. Create it, or change --runs_dir.") from error

    def etags(self) -> dict[str, str]:
        found: dict[str, str] = {}
        page: dict[str, Any] = {}
        while True:
            reply = self._call("list_objects_v2", Prefix=self._key(""), **page)
            found |= {each["Key"].removeprefix(self._key("")): each["ETag"] for each in reply.get("Contents", ())}
            if not reply.get("IsTruncated"):
                return {name: etag for name, etag in found.items() if name and not name.endswith("/")}
            page = {"ContinuationToken": reply["NextContinuationToken"]}

    def get(self, name: str, seconds: float = _ANSWER_SECONDS) -> tuple[bytes, Version] | None:
        """A small object, or None."""
        try:
            reply = self._call("get_object", seconds, Key=self._key(name))
        except FileNotFoundError:
            return None
        data = sync(self.run.files.loop, reply["Body"].read, timeout=seconds)
        now = email.utils.parsedate_to_datetime(reply["ResponseMetadata"]["HTTPHeaders"]["date"])
        return data, Version(reply["ETag"], (now - reply["LastModified"]).total_seconds())

    def put(self, name: str, data: bytes, replaces: str | None, seconds: float = _ANSWER_SECONDS) -> str:
        """Writes over the version with the ETag `replaces`, or with None where there is none. Returns the new ETag."""
        condition = {"IfMatch": replaces} if replaces else {"IfNoneMatch": "*"}
        seconds += len(data) / _SLOWEST_BYTES_PER_SECOND
        try:
            reply = self._call(
                "put_object", seconds, Key=self._key(name), Body=data, **condition if self._is_conditional else {}
            )
        except OSError as error:
            if _status(error) in (409, 412) or (replaces and _status(error) == 404):
                raise Conflict(f"{name} has been changed by another writer") from error
            if _status(error) != 501 or not self._is_conditional:
                raise
            _log.warning("%s takes no conditional writes, so a second trainer is noticed later.", self.run.place)
            self._is_conditional = False
            return self.put(name, data, replaces, seconds)
        return reply["ETag"]

    def delete(self, name: str) -> None:
        self._call("delete_object", Key=self._key(name))
