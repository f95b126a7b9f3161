"""Measure what decoding really returns against the source."""

from collections.abc import Iterable
from functools import reduce
from operator import add

import numpy as np

from imgcomp.batch.report import Report
from imgcomp.channels import Channels
from imgcomp.codec.quality import compare


def measure(
    report: Report,
    originals: Iterable[np.ndarray],
    decoded: Iterable[np.ndarray],
    channels: Channels,
    peak: int | None,
) -> None:
    """Fill in the report's quality, over all pages."""
    pairs = zip(originals, decoded, strict=True)
    fidelity = reduce(add, (compare(original, page, channels, peak) for original, page in pairs))
    report.psnr, report.peak, report.max_error = fidelity.psnr, fidelity.peak, fidelity.max_error
