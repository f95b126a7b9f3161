"""Files behind URLs, as inputs: one that is named, or all below a prefix."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from imgcomp.errors import Error, InputError
from imgcomp.formats.blobs import Buffer
from imgcomp.formats.names import base_name
from imgcomp.formats.remote import Facts, Remote
from imgcomp.formats.urls import is_web_url
from imgcomp.inputs.entry import Entry, Store
from imgcomp.inputs.holder import Holder
from imgcomp.inputs.item import Input
from imgcomp.inputs.listing import Listing, Row
from imgcomp.inputs.sidecars import sidecar_name, stem_of, stems
from imgcomp.permissions import new_file_access


class Objects(Store):
    """An entry's place is its key below the URL, and its version."""

    def __init__(self, remote: Remote) -> None:
        super().__init__(remote.url)
        self._remote = remote

    def chunks(self, entry: Entry) -> Iterator[Buffer]:
        key, version = entry.place
        return self._remote.chunks(Facts(entry.size, None, False, version), key)

    def url_of(self, entry: Entry) -> str:
        remote, key = self._remote, entry.place[0]
        return remote.at(f"{remote.name.rstrip('/')}/{key}").url if key else remote.url

    def model_file(self, name: str) -> bytes | None:
        return super().model_file(name) or self._remote.fetch_from_above(name)


class LoneObject(Objects):
    """No listing tells of its sidecars, so it asks for them. A web server's files have none."""

    def chunks(self, entry: Entry) -> Iterator[Buffer]:
        is_ranged = entry.place[1] is not None
        return super().chunks(entry) if is_ranged else iter([self._remote.fetch()])

    def has_sidecar(self, entry: Entry) -> bool:
        if is_web_url(self.location):
            return False
        folder, _, name = self._remote.name.rpartition("/")
        with suppress(Error):
            return stem_of(name) in _stems_below(self._remote.at(folder).url)
        return True  # a folder that cannot be listed may hold one

    def neighbour(self, entry: Entry, suffix: str) -> Entry | None:
        if is_web_url(self.location):
            return None
        other = self._remote.at(sidecar_name(self._remote.name, suffix))
        try:
            facts = other.facts()
        except InputError:  # without the right to list, a missing object counts as a forbidden one
            return None
        return None if facts is None or facts.is_folder else _lone_entry(other, facts)


def is_prefix(url: str) -> bool:
    remote = Remote(url)
    if remote.name.endswith("/") or is_web_url(url):
        return remote.name.endswith("/")
    with suppress(Error):  # reading it will report that
        return remote.required_facts().is_folder
    return False


def is_object(url: str) -> bool:
    with suppress(Error):
        return not Remote(url).required_facts().is_folder
    return False


def objects_at(named: Input, url: str) -> Iterator[Input]:
    remote = Remote(url)
    if not remote.name.endswith("/") and not (facts := remote.required_facts()).is_folder:
        return iter([object_at(named, url, facts)])
    rows = (
        Row(key, (key, facts.version), facts.size or 0, None, facts.mtime_ns)
        for key, facts in remote.files()
    )
    holder = Holder(url, (0, 0, 0), hash(url), new_file_access(), None)
    return Listing(Objects(remote), holder, rows).inputs(named)


def object_at(named: Input, url: str, facts: Facts | None = None) -> Input:
    remote = Remote(url)
    if (facts := facts or remote.required_facts()).is_folder:
        raise InputError(f"cannot read {remote.name}: it is a prefix, not a file")
    named.entry = _lone_entry(remote, facts)
    named.size, named.identity = named.entry.size, hash(url)
    named.access, named.mtime_ns = new_file_access(), facts.mtime_ns
    return named


def _lone_entry(remote: Remote, facts: Facts) -> Entry:
    if facts.size is None:
        return Entry(LoneObject(remote), ("", None), len(remote.fetch()))
    return Entry(LoneObject(remote), ("", facts.version), facts.size)


@lru_cache(maxsize=8)
def _stems_below(url: str) -> set[str]:
    return stems(base_name(key) for key, _ in Remote(url).files(recursive=False))
