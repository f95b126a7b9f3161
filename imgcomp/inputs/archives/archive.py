"""What tar and zip share: the file itself, and the limit on what it may unpack to."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import lru_cache

from imgcomp.errors import InputError, LimitError
from imgcomp.formats.blobs import Blob
from imgcomp.formats.locations import in_blocks, open_location
from imgcomp.formats.urls import is_url
from imgcomp.inputs.entry import Store
from imgcomp.inputs.holder import Holder, Stamp
from imgcomp.inputs.listing import Row
from imgcomp.wording import size_text

MOST_EXPANSION = 200
FREE_BYTES = 256_000_000  # any archive may unpack to this much
OPEN_ARCHIVES = 4
A_LINK = "it is a link, and links in archives are refused"
NOT_A_FILE = "it is a device or a pipe, and those in archives are refused"


class Archive(Store):
    def __init__(self, holder: Holder) -> None:
        super().__init__(holder.location)
        self.stamp = holder.stamp

    @property
    def file(self) -> Blob:
        return shared_file(self.location, self.stamp)

    @abstractmethod
    def rows(self) -> Iterator[Row]:
        """After a `DamagedFileError` the rows so far are sound; after any other error, none."""


def check_expansion(unpacked_bytes: int, packed_bytes: int) -> None:
    if unpacked_bytes > max(FREE_BYTES, MOST_EXPANSION * packed_bytes):
        raise LimitError(
            f"it unpacks to over {size_text(FREE_BYTES)} and to over {MOST_EXPANSION} times its "
            "size, which is the limit; if you trust it, unpack it and give the folder"
        )


@lru_cache(maxsize=OPEN_ARCHIVES)
def shared_file(location: str, stamp: Stamp) -> Blob:
    file = open_location(location)
    if Holder.at(location).stamp[1:] != stamp[1:]:
        raise InputError("the archive changed while it was being read")
    return in_blocks(file) if is_url(location) else file
