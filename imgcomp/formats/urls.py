"""URLs as text. A user, a password or a signed query is for the server, and is never shown."""

import os
import re
from typing import NamedTuple
from urllib.parse import unquote

from imgcomp.system import with_slashes

_START = re.compile(r"[a-z][a-z0-9+.-]+(::[a-z0-9+.:-]+)?://", re.IGNORECASE)
# A password may hold a slash, though it should not. Azure's `container@` is no secret.
_USER = r"(?<!abfs://)(?<!abfss://)(?:[^/?#]*@|[^/:@\[]*:(?!\d+(?:[/?#]|\Z))[^@]*@)"
_LOGIN = re.compile(rf"(?<=://){_USER}")
_WEB_QUERY, _QUERY = re.compile(r"[?#]"), re.compile(r"\?(?=[^/?]*=)")  # a key may hold a `?`
_IN_TEXT = re.compile(r"""\b([a-z][a-z0-9+.-]{1,20}:)/{1,2}([^\s'"]*[^\s'":,;)])""", re.IGNORECASE)
_FILE = re.compile(r"(file|local)://(localhost(?=/))?", re.IGNORECASE)


class _Parts(NamedTuple):
    scheme: str
    login: str
    path: str  # with the host
    query: str


def is_url(path: str) -> bool:
    return _START.match(path) is not None


def is_web_url(path: str) -> bool:
    return path.lower().startswith(("http://", "https://")) or "::http" in path.lower()


def as_given(path: str) -> str:
    """A `file://` URL is a path, whose permissions and links count as any other's."""
    if (start := _FILE.match(path)) is None:
        return path if is_url(path) else with_slashes(path)
    path = path[start.end() :]
    path = path[1:] if os.path.splitdrive(path[1:])[0] else path  # as in `file:///C:/a`
    return with_slashes(path if os.path.lexists(path) else unquote(path))


def shown(path: str) -> str:
    """A URL without its credentials. A path stays as it is."""
    if not is_url(path):
        return path
    parts = _parts(path)
    return parts.scheme + parts.path


def with_credentials_of(url: str, other: str) -> str:
    """Undo `shown` for `other`, which lies on the same host as `url`."""
    if not is_url(url):
        return other
    scheme, login, _, query = _parts(url)
    return scheme + login + other[len(scheme) :] + query


def name_in(url: str) -> str:
    """The host or bucket and the path, as the name of a file."""
    path = _parts(url).path
    return (unquote(path) if is_web_url(url) else path).strip("/")


def secrets_in(url: str) -> list[str]:
    """As given, and as a library may repeat them."""
    parts = _parts(url)
    found = [parts.login.rstrip("@"), parts.login.rstrip("@").partition(":")[2], parts.query]
    return [*found, *map(unquote, found)]


def without_credentials(text: str) -> str:
    """For a message that may quote URLs, even ones that were taken for paths and lost a slash."""

    def cleaned(found: re.Match[str]) -> str:
        url = f"{found[1]}//{found[2]}"
        return found[0] if shown(url) == url else shown(url)

    return _IN_TEXT.sub(cleaned, text)


def _parts(url: str) -> _Parts:
    end = url.index("://") + len("://")
    scheme, login = url[:end], ""
    found = _LOGIN.search(url)
    if found and "?" not in url[: found.start()]:  # else it is another URL's, in the query
        scheme, login, end = url[: found.start()], found[0], found.end()
    query = (_WEB_QUERY if is_web_url(url) else _QUERY).search(url, end)
    cut = query.start() if query else len(url)
    return _Parts(scheme, login, url[end:cut], url[cut:])
