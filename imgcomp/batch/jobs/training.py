"""Stream the pages of many files to the learner."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np

from imgcomp.api.sources import open_input
from imgcomp.batch.report import Report
from imgcomp.batch.workers.job import failure, report_of_non_file
from imgcomp.errors import ImageError
from imgcomp.inputs.item import Input


def read_pages(
    inputs: Iterable[Input], max_pixels: int, done: Callable[[Report | None], None]
) -> Iterator[np.ndarray]:
    """`done` gets each file's report. A bad file is left out; if none is good, this raises."""
    pages = _pages(inputs, max_pixels, done)
    if (first := next(pages, None)) is None:
        raise ImageError("there is no readable image to learn from")
    return chain([first], pages)


def _pages(
    inputs: Iterable[Input], max_pixels: int, done: Callable[[Report | None], None]
) -> Iterator[np.ndarray]:
    for item in inputs:
        if not item.is_file:
            done(report_of_non_file(item))
            continue
        try:
            with open_input(item, max_pixels) as image:
                yield from image.training_pages()
        except Exception as error:
            done(failure(item, error))
        else:
            done(Report(item.path, source_bytes=item.size))
