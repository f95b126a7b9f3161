"""The files inside an archive, as inputs."""

from collections.abc import Iterator
from functools import lru_cache

from imgcomp.errors import InputError
from imgcomp.formats.names import is_zip_name
from imgcomp.formats.urls import shown
from imgcomp.inputs.archives.tar import Tar
from imgcomp.inputs.archives.zip import Zip
from imgcomp.inputs.holder import Holder
from imgcomp.inputs.item import Input
from imgcomp.inputs.listing import Listing, Row


def members_of(archive: Input, holder: Holder) -> Iterator[Input]:
    return _listing(holder).inputs(archive)


def named_member(named: Input, holder: Holder, name: str) -> Input:
    """The file that a path such as `shard.tar/a.png` names."""
    listing, rows = _by_name(holder)
    if (row := rows.get(name.removeprefix("./"))) is None:
        raise InputError(listing.damage or "the archive holds no such file")
    return listing.input(row, named)


def _listing(holder: Holder) -> Listing:
    archive = Zip(holder) if is_zip_name(shown(holder.location)) else Tar(holder)
    return Listing(archive, holder, archive.rows())


@lru_cache(maxsize=2)  # a list may name many
def _by_name(holder: Holder) -> tuple[Listing, dict[str, Row]]:
    listing = _listing(holder)
    return listing, {row.name: row for row in listing.rows() if not row.is_folder}
