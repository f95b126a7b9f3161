"""Compare the TIFF file that a container gives with its source: every tag, level and mask."""

from collections import deque
from collections.abc import Iterator

from imgcomp.api.container import Container, Decoding
from imgcomp.api.measuring import Meter
from imgcomp.api.tiff.rebuilding import storages_of
from imgcomp.errors import Error
from imgcomp.formats.blobs import Blob
from imgcomp.formats.page import LazyPage
from imgcomp.formats.tiff import TiffSection
from imgcomp.images.tiff_rewriting.chunks import chunk_windows
from imgcomp.images.tiff_rewriting.digest import structure_digest
from imgcomp.images.tiff_rewriting.plan import pages_of, stripped_hollow
from imgcomp.images.tiff_rewriting.relocation import hollowed
from imgcomp.images.tiff_rewriting.storage import Storage
from imgcomp.images.tiff_rewriting.structure import Structure

# Another release of a compressor may do worse, and the file must fit even then.
_SAFE_CLASSIC_BYTES = 2**32 - 2**28


class TiffMismatchError(Error):
    """The container does not give back what its source holds."""


class OtherStructureError(TiffMismatchError):
    """Tags or other data differ, as they do after `strip`."""


def measure_tiff(
    container: Container, how: Decoding, source: Blob, meter: Meter, may_be_stripped: bool
) -> float:
    """Add the pages' distortion to `meter`, and return the squared error of all its images.

    Raises a TiffMismatchError if anything differs that must be exact, or breaks the bound.
    """
    section = container.tiff
    assert section is not None
    original, copy = Structure(source), Structure(container.tiff_file(how))
    if not copy.dialect.is_big and len(copy.data) > _SAFE_CLASSIC_BYTES:
        raise TiffMismatchError("rebuilt, it would come too near to the 4 GB that it can hold")
    numbers = section.numbers
    digest = structure_digest(copy, set(numbers))
    views = _views(original, numbers) if may_be_stripped else [original]
    if not any(digest == structure_digest(view, set(numbers)) for view in views):
        raise OtherStructureError("its tags or other data differ")
    storages, others = storages_of(copy, section, how.max_pixels), meter.anew()
    lossy = _lossy_images(container, section)
    for image in section.images:
        storage, is_page = storages[image.number], image.samples is None
        pages = [pages_of(one, image.number, storage, how.threads) for one in (original, copy)]
        if image.number in lossy:
            deque((meter if is_page else others).watch(*pages), maxlen=0)
        elif not all(_are_equal(storage, *pair) for pair in zip(*pages, strict=True)):
            raise TiffMismatchError(f"the samples of its image {image.number + 1} differ")
    bound = container.error_bound
    if fault := meter.broken_promise(bound) or others.broken_promise(bound):
        raise TiffMismatchError(fault)
    return meter.total.squared_error + others.total.squared_error


def _views(original: Structure, numbers: list[int]) -> Iterator[Structure]:
    yield original
    if max(numbers) < len(original.images):
        yield Structure(stripped_hollow(hollowed(original, numbers, is_pinned=False), numbers, ""))


def _lossy_images(container: Container, section: TiffSection) -> set[int]:
    found: set[int] = set()
    if container.error_bound != 0:
        for number, samples, source, _ in section.images:
            if (
                samples is None
                or source in found
                or Container.from_bytes(samples, in_part=True).error_bound != 0
            ):
                found.add(number)
    return found


def _are_equal(storage: Storage, one: LazyPage, other: LazyPage) -> bool:
    windows = chunk_windows(storage.grid, one)
    return all(one[window].tobytes() == other[window].tobytes() for window in windows)
