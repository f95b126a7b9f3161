"""Files behind a URL, through fsspec. No error from here holds a credential."""

import os
import posixpath
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any, NamedTuple

from imgcomp.errors import Error, InputError, MissingExtraError, OptionError, OutputError
from imgcomp.extras import needs_extra
from imgcomp.formats.urls import (
    is_web_url,
    secrets_in,
    shown,
    with_credentials_of,
    without_credentials,
)

_TRIES = 3
_FIRST_BYTES, _REQUEST_BYTES = 4 << 20, 16 << 20  # some callers want only a file's start
_OBJECT_STORES = {"s3", "gs", "abfs", "oci", "oss"}  # an upload to these appears only when whole
_TIME_KEYS = ("LastModified", "last_modified", "mtime", "created")
_VERSION_KEYS = ("ETag", "etag", *_TIME_KEYS)
_SECRET_WORDS = ("key", "secret", "token", "pass", "auth", "credential", "connection", "cookie")
_SHORTEST_SECRET = 4  # taking out anything shorter would garble the message


class Facts(NamedTuple):
    size: int | None  # a web server need not tell
    mtime_ns: int | None
    is_folder: bool
    version: str  # changes when the file is replaced

    @classmethod
    def of(cls, info: Mapping[str, Any]) -> "Facts":
        time = next(filter(None, map(info.get, _TIME_KEYS)), None)
        seconds = time.timestamp() if isinstance(time, datetime) else time
        mtime_ns = int(seconds * 10**9) if isinstance(seconds, int | float) else None
        version = str(next(filter(None, map(info.get, _VERSION_KEYS)), ""))
        return cls(info.get("size"), mtime_ns, info["type"] == "directory", version)


class Remote:
    """A file or a prefix. Where a method takes a `key`, that is a name below the prefix."""

    def __init__(self, url: str) -> None:
        self.url, self.name = url, shown(url)
        self._opened: tuple[int, Any, str] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Remote, (self.url,)

    def at(self, name: str) -> "Remote":
        """Another file on this host, by its shown URL."""
        return Remote(with_credentials_of(self.url, name))

    def facts(self, key: str = "") -> Facts | None:
        """None if nothing is there."""
        with self._faults(key):
            system, path = self._locate(key)
            system.invalidate_cache(path)
            try:
                return Facts.of(system.info(path))
            except FileNotFoundError as error:
                if is_web_url(self.url) and getattr(error.__cause__, "status", None) != 404:
                    raise  # fsspec calls any failure of a web server that
                return None

    def required_facts(self) -> Facts:
        if (facts := self.facts()) is None:
            raise InputError(f"cannot read {self.name}: there is no such file")
        return facts

    def files(self, *, recursive: bool = True) -> Iterator[tuple[str, Facts]]:
        """By key, in the order of a walk through folders."""
        if is_web_url(self.url):
            raise InputError("a web server lists no files; give their URLs in `files_from`")
        with self._faults():
            system, path = self._locate()
            system.invalidate_cache()
            found = system.find(path, maxdepth=None if recursive else 1, detail=True)
            system.invalidate_cache()
        if not found:  # an empty bucket is no error, but a misspelt prefix is
            self.required_facts()
        prefix = path.rstrip("/") + "/"
        for name in sorted(found, key=lambda name: name.replace("/", "\0")):
            facts = Facts.of(found.pop(name))
            is_marker = name.endswith("/") or facts.is_folder  # what consoles make for a folder
            if name.startswith(prefix) and not is_marker:
                yield name[len(prefix) :], facts

    def fetch(self, start: int | None = None, end: int | None = None, key: str = "") -> bytes:
        """One request, unless its connection drops. A web server may ignore the range."""
        with self._faults(key):
            system, path = self._locate(key)
            for _ in range(_TRIES - 1):
                with suppress(*_dropped_connection(self.url)):
                    return system.cat_file(path, start=start, end=end)
            return system.cat_file(path, start=start, end=end)

    def chunks(self, facts: Facts, key: str = "") -> Iterator[bytes]:
        """All of the file that `facts` describe. If another took its place, the end raises."""
        size, position, requests = facts.size or 0, 0, 0
        while position < size:
            end = min(position + (_REQUEST_BYTES if position else _FIRST_BYTES), size)
            chunk = self.fetch(position, end + (end == size), key)  # a byte more shows growth
            if len(chunk) != end - position and (position or len(chunk) != size):
                break
            yield chunk
            position, requests = position + len(chunk), requests + 1
        if position < size or (requests > 1 and not self._is_still(facts, key)):
            raise InputError(f"{self._name_of(key)} changed while it was being read")

    def fetch_from_above(self, name: str) -> bytes | None:
        """The file of this name in the URL's folder, or in the nearest one above that has it."""
        folder = self.name
        # Above a host or a bucket lie other people's.
        while not (folder := folder.rpartition("/")[0]).endswith(":/"):
            with suppress(InputError):  # a signature may be for one file or folder only
                if (candidate := self.at(f"{folder}/{name}")).facts():
                    return candidate.fetch()
        return None

    def check_writable(self) -> None:
        """As far as can be told without writing, so that a slip of the pen costs no work."""
        if is_web_url(self.url):
            raise OptionError(f"{self.name} is a web server's URL, to which nothing can be written")
        with self._faults(verb="write"), suppress(PermissionError):
            system, path = self._locate()
            if _is_object_store(system):
                system.info(path.partition("/")[0])

    def upload(self, file: str, *, replace: bool) -> None:
        """It appears whole or not at all."""
        with self._faults(verb="write"):
            system, path = self._locate()
            try:
                if _is_object_store(system):
                    system.put_file(file, path, **({} if replace else {"mode": "create"}))
                else:
                    _upload_and_rename(system, file, path, replace)
            except FileExistsError:
                raise OutputError(
                    f"{self.name} appeared while it was being written, and is kept"
                ) from None

    def _is_still(self, facts: Facts, key: str) -> bool:
        now = self.facts(key)
        return now is not None and (now.size, now.version) == (facts.size, facts.version)

    def _name_of(self, key: str) -> str:
        return f"{self.name.rstrip('/')}/{key}" if key else self.name

    def _locate(self, key: str = "") -> tuple[Any, str]:
        """A forked process cannot use its parent's connections."""
        if self._opened is None or self._opened[0] != os.getpid():
            self._opened = os.getpid(), *_file_system(self.url)
        _, system, path = self._opened
        return system, f"{path.rstrip('/')}/{key}" if key else path

    @contextmanager
    def _faults(self, key: str = "", verb: str = "read") -> Iterator[None]:
        """Each of fsspec's file systems has exceptions of its own, which quote the whole URL."""
        try:
            yield
            return
        except (Error, MemoryError):
            raise
        except Exception as error:
            reason = self._reason(error, verb)
        # Outside the handler, so that the error does not keep the one behind it.
        kind = InputError if verb == "read" else OutputError
        raise kind(f"cannot {verb} {self._name_of(key)}: {reason}") from None

    def _reason(self, error: Exception, verb: str) -> str:
        cause = error.__cause__ or error
        if isinstance(status := getattr(cause, "status", None), int):
            return f"the server answered {status} {getattr(cause, 'message', '')}".strip()
        if type(error) is FileNotFoundError and not (is_web_url(self.url) and error.__cause__):
            return (
                "there is no such file" if verb == "read" else "there is no such bucket or folder"
            )
        import fsspec

        reason = getattr(cause, "strerror", None) or str(cause) or type(cause).__name__
        reason = without_credentials(" ".join(str(reason).split()))
        known = [*secrets_in(self.url), *_secrets_among({**os.environ, **fsspec.config.conf})]
        for secret in sorted(known, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                reason = reason.replace(secret, "...")
        return reason


def _file_system(url: str) -> tuple[Any, str]:
    with needs_extra("remote", "a URL"):
        import fsspec

        if is_web_url(url):
            import aiohttp  # noqa: F401  # or fsspec would name it, and not the extra

    scheme, _, rest = url.partition("://")
    try:
        return fsspec.core.url_to_fs(f"{scheme.lower()}://{rest}")
    except ImportError as error:
        library = getattr(error.__cause__ or error, "name", None)
        advice = f"{library}; install it with: pip install {library}" if library else error
        raise MissingExtraError(f"a URL with {scheme}:// needs {advice}") from None


def _dropped_connection(url: str) -> tuple[type[Exception], ...]:
    """The object stores' libraries try again by themselves."""
    if not is_web_url(url):
        return ()
    import aiohttp

    return aiohttp.ClientPayloadError, aiohttp.ServerDisconnectedError, ConnectionResetError


def _is_object_store(system: Any) -> bool:
    protocols = [system.protocol] if isinstance(system.protocol, str) else system.protocol
    return not _OBJECT_STORES.isdisjoint(protocols)


def _upload_and_rename(system: Any, file: str, path: str, replace: bool) -> None:
    partial = f"{path}.{secrets.token_hex(6)}.partial"
    system.makedirs(posixpath.dirname(path), exist_ok=True)
    try:
        system.put_file(file, partial)
        if not replace and system.exists(path):
            raise FileExistsError
        system.mv(partial, path)
    except BaseException:
        with suppress(Exception):
            system.rm_file(partial)
        raise


def _secrets_among(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _secrets_among(value)
        elif isinstance(value, str) and any(word in str(name).lower() for word in _SECRET_WORDS):
            yield value
