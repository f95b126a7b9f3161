"""Where a new pack goes: a path, or a URL, for which it is written on disk and then uploaded."""

import filecmp
import hashlib
import os
from pathlib import Path

from imgcomp.atomic import discard_partial, publish_partial
from imgcomp.errors import Error, OutputError
from imgcomp.formats.blobs import open_blob
from imgcomp.formats.names import PACK_SUFFIX
from imgcomp.formats.pack.reader import PackReader
from imgcomp.formats.remote import Remote
from imgcomp.formats.spool import private_folder, spooled
from imgcomp.formats.urls import is_url
from imgcomp.inputs.holder import stamp_of
from imgcomp.inputs.item import shared_reader


class PackTarget:
    """`name` is for messages. Partial files lie beside `path`."""

    def __init__(self, location: str) -> None:
        self.location = self.name = location
        self.path = Path(location)

    def exists(self) -> bool:
        return os.path.lexists(self.path)

    def is_file(self) -> bool:
        return self.path.is_file()

    def open_for_growth(self) -> PackReader:
        """The pack that is there, whose records are to be copied into the one that replaces it."""
        try:
            reader = self._open()
            is_whole = all(reader.offsets) and reader.names is not None
        except (Error, OSError) as error:
            raise OutputError(f"cannot add to {self.name}: {error}") from error
        if not (is_whole and reader.knows_model_id):  # a closer search may yet find what is lost
            raise OutputError(f"{self.name} is damaged; run `imgcomp repair` on it first")
        return reader

    def publish(self, whole: Path, earlier: PackReader | None, *, force: bool) -> None:
        """Give the file `whole` its name. `earlier` is the pack that it builds on."""
        if earlier is not None and self._has_changed(earlier):
            raise OutputError(f"{self.name} changed while files were added, and is kept")
        self._replace(whole, earlier, force or earlier is not None)

    def _open(self) -> PackReader:
        return PackReader(self.path)

    def _has_changed(self, earlier: PackReader) -> bool:
        return stamp_of(self.path.stat()) != stamp_of(earlier.status)

    def _replace(self, whole: Path, earlier: PackReader | None, may_replace: bool) -> None:
        # Windows replaces no file that is open.
        shared_reader.cache_clear()
        if earlier is not None:
            earlier.close()
        if earlier is not None and filecmp.cmp(whole, self.path, shallow=False):
            discard_partial(whole)
        else:
            publish_partial(whole, self.path, replace=may_replace)


class RemotePackTarget(PackTarget):
    """The same URL always has the same `path`, so that a later run finds what one left."""

    def __init__(self, url: str) -> None:
        self._remote = remote = Remote(url)
        remote.check_writable()
        self._found = remote.facts()
        self.location, self.name = url, remote.name
        stem = hashlib.sha256(os.fsencode(remote.name)).hexdigest()[:16]
        self.path = private_folder() / (stem + PACK_SUFFIX)

    def exists(self) -> bool:
        return self._found is not None

    def is_file(self) -> bool:
        return self._found is not None and not self._found.is_folder

    def _open(self) -> PackReader:
        """All of it is needed, so it is not fetched record by record."""
        return PackReader(open_blob(spooled(self._remote.chunks(self._remote.required_facts()))))

    def _has_changed(self, earlier: PackReader) -> bool:
        return self._remote.facts() != self._found

    def _replace(self, whole: Path, earlier: PackReader | None, may_replace: bool) -> None:
        self._remote.upload(str(whole), replace=may_replace)
        discard_partial(whole)


def pack_target(location: str) -> PackTarget:
    return RemotePackTarget(location) if is_url(location) else PackTarget(location)
