"""What training learns from: the pages, runs of pages and JPEG streams of arrays and files."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from imgcomp.api.arrays import as_pages, channels_of
from imgcomp.api.sources import open_container, open_input, unpacked
from imgcomp.channels import Channels
from imgcomp.errors import ImageError
from imgcomp.formats.layout import Layout
from imgcomp.formats.page import Page
from imgcomp.images import SourceImage
from imgcomp.inputs.item import Input
from imgcomp.options import TrainOptions
from imgcomp.pipeline.tiling import plan_grid
from imgcomp.training.exact_parts import Run

Example = np.ndarray | Run | bytes  # a page; or, for an exact model, pages or a JPEG file
_LARGEST_EXAMPLE = 2048  # a side; of a larger page, exact training takes the middle
_FEWEST_FILE_BYTES = 4 << 10  # a smaller file is read sooner than a thread could be woken for it
_MOST_HELD_BYTES = 96 << 20  # of a file that waits its turn: 32 megapixels of colour


@dataclass(frozen=True)
class ExampleReader:
    options: TrainOptions
    max_pixels: int
    threads: int

    def of_array(self, array: Any) -> Iterable[Example]:
        pages, layout = as_pages(array, self.max_pixels, self.options.axes)
        return _runs(pages, layout, channels_of(layout, None)) if self.options.is_exact else pages

    def of_files(self, items: Iterable[Input]) -> Iterator[tuple[Input, Iterable[Example]]]:
        """In order, while threads read the next few. A bad one raises as its examples are taken."""
        with ThreadPoolExecutor(self.threads) as pool:
            started = (
                (item, pool.submit(self._held, item) if self._repays_thread(item) else None)
                for item in items
            )
            queue: deque[tuple[Input, Future[list[Example]] | None]]
            queue = deque(islice(started, self.threads))
            while queue:
                queue.extend(islice(started, 1))
                item, reading = queue.popleft()
                yield item, (reading and reading.result()) or self._streamed(item)

    def _repays_thread(self, item: Input) -> bool:
        is_in_order = item.entry is not None and item.entry.store.is_sequential
        is_middling = _FEWEST_FILE_BYTES <= item.size <= _MOST_HELD_BYTES
        return self.threads > 1 and item.is_file and is_middling and not is_in_order

    def _held(self, item: Input) -> list[Example]:
        """Nothing of a file that is too large or bad: streaming it gives the pages or the error."""
        with suppress(Exception):
            if item.member is None or open_container(item).working_bytes <= _MOST_HELD_BYTES:
                item = unpacked(item, self.max_pixels)
                with open_input(item, self.max_pixels, self.options.axes) as image:
                    if image.layout and image.layout.raw_bytes <= _MOST_HELD_BYTES:
                        return list(self._of_image(image, item))
        return []

    def _streamed(self, item: Input) -> Iterator[Example]:
        item = unpacked(item, self.max_pixels)
        with open_input(item, self.max_pixels, self.options.axes) as image:
            yield from self._of_image(image, item)

    def _of_image(self, image: SourceImage, item: Input) -> Iterator[Example]:
        if not self.options.is_exact:
            yield from image.training_pages()
        elif image.description.format == "jpeg" and not self.options.max_error:
            yield item.read()
        elif (image := image.uniform()).layout is None:
            raise ImageError(f"cannot learn from this image: {image.unkeepable}")
        else:
            yield from _runs(image.lazy_pages(), image.layout, image.channels)


def _runs(pages: Iterable[Page], layout: Layout, channels: Channels) -> Iterator[Run]:
    """Pages in the runs in which they would be coded."""
    middle = tuple(
        slice(start := max(side - _LARGEST_EXAMPLE, 0) // 2, start + _LARGEST_EXAMPLE)
        for side in layout.page_shape[:2]
    )
    parts = (page[middle] for page in pages)
    for first in parts:
        others = islice(parts, plan_grid(layout, first, is_lossy=False).run - 1)
        samples = np.stack([first, *others])
        yield Run(samples, channels, samples[..., 0].size / layout.pixels)
