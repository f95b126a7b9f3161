"""Fill a hollow TIFF with its images again."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from imgcomp.errors import DamagedFileError, ImageError, LimitError
from imgcomp.formats.blobs import Blob, joined
from imgcomp.formats.page import Page
from imgcomp.formats.spool import Spool
from imgcomp.formats.tiff import MOST_GENERATIONS, CodedImage, TiffSection
from imgcomp.images.source import reading
from imgcomp.images.tiff_rewriting.chunks import stored_pages, write_chunks
from imgcomp.images.tiff_rewriting.relocation import Blocks, relocated
from imgcomp.images.tiff_rewriting.storage import Storage
from imgcomp.images.tiff_rewriting.structure import Structure

_MISFIT = "the file is damaged: its samples do not fit its TIFF tags"


def rebuilt_tiff(
    hollow: Blob,
    section: TiffSection,
    pages_in: Callable[[Blob | None], Iterator[Page]],
    threads: int,
    max_pixels: int,
) -> Blob:
    """`pages_in` opens an image's own container, or for None the outer one.

    Offsets come before the chunks that they depend on, so the chunks wait in spools.
    """
    try:
        with reading("tiff"):
            return _Rebuilding(Structure(hollow), section, pages_in, threads, max_pixels).file()
    except LimitError:
        raise
    except ImageError as error:
        raise DamagedFileError(f"the file is damaged, since {error}") from error


class _Rebuilding:
    def __init__(
        self,
        structure: Structure,
        section: TiffSection,
        pages_in: Callable[[Blob | None], Iterator[Page]],
        threads: int,
        max_pixels: int,
    ) -> None:
        self._structure, self._section, self._threads = structure, section, threads
        self._pages_in, self._own_pages = pages_in, pages_in(None)
        self._storages = storages_of(structure, section, max_pixels)
        self._store: Blob = b""
        self._blocks: dict[int, Blocks] = {}  # in the store, by the image's number

    def file(self) -> Blob:
        waiting = self._section.images
        for _ in range(MOST_GENERATIONS):  # an overview's source must be in the store
            ready = [i for i in waiting if i.source is None or i.source in self._blocks]
            spool, start = Spool(), len(self._store)
            for image in ready:
                starts, sizes = self._write(image, spool)
                self._blocks[image.number] = Blocks(start + starts, sizes)
            self._store = joined([self._store, spool.blob()])
            if not (waiting := [image for image in waiting if image.number not in self._blocks]):
                break
        if waiting or next(self._own_pages, None) is not None:
            raise DamagedFileError(_MISFIT)
        return relocated(self._structure, self._store, self._blocks, self._section.is_pinned)

    def _write(self, image: CodedImage, spool: Spool) -> Blocks:
        return write_chunks(
            self._storages[image.number],
            self._pages(image),
            self._is_present(image.number),
            spool,
            margin=self._structure.margin,
            is_tight=self._section.is_pinned,
            threads=self._threads,
        )

    def _pages(self, image: CodedImage) -> Iterator[Page]:
        storage = self._storages[image.number]
        pages = self._own_pages if image.samples is None else self._pages_in(image.samples)
        count = 0
        for count, page in enumerate(islice(pages, storage.grid.planes), 1):
            whole = page if image.source is None else self._restored(page, image, count - 1)
            if (whole.shape, whole.dtype) != (storage.grid.shape, storage.dtype):
                raise DamagedFileError(_MISFIT)
            yield whole
        if count < storage.grid.planes:
            raise DamagedFileError(_MISFIT)

    def _restored(self, residual: Page, image: CodedImage, plane: int) -> Page:
        from imgcomp.pipeline.overviews import restored

        assert image.source is not None and image.reduction is not None
        is_present, margin = self._is_present(image.source), self._structure.margin
        offsets, sizes = np.zeros((2, len(is_present)), np.int64)
        blocks = self._blocks[image.source]
        offsets[is_present], sizes[is_present] = blocks.starts + margin, blocks.sizes - 2 * margin
        storage = self._storages[image.source]
        source = stored_pages(storage, self._store, offsets, sizes, self._threads)[plane]
        form = residual.shape[2], residual.dtype.kind, residual.dtype.itemsize
        is_alike = (
            form == (source.shape[2], "i", source.dtype.itemsize) and source.dtype.kind != "c"
        )
        if not is_alike or not image.reduction.fits(residual.shape, source.shape):
            raise DamagedFileError(_MISFIT)
        return restored(residual, source, image.reduction)

    def _is_present(self, number: int) -> np.ndarray:
        return self._structure.chunks(self._structure.images[number])[1] > 0


def storages_of(structure: Structure, section: TiffSection, max_pixels: int) -> dict[int, Storage]:
    """Of the images that the section lists."""
    storages = {}
    for number in section.numbers:
        is_listed = number < len(structure.images)
        if not (storage := is_listed and Storage.of(structure, structure.images[number])):
            raise DamagedFileError(_MISFIT)
        storage.check_limit(max_pixels)
        storages[number] = storage
    return storages
