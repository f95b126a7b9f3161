"""Measure what decoding really returns against the source."""

from collections.abc import Iterable, Iterator

import numpy as np

from imgcomp.batch.report import Report
from imgcomp.channels import Channels
from imgcomp.pipeline.distortion import Distortion, compare


def note_fidelity(report: Report, fidelity: Distortion) -> None:
    report.psnr, report.peak, report.max_error = fidelity.psnr, fidelity.peak, fidelity.max_error


def measured(
    report: Report,
    originals: Iterable[np.ndarray],
    channels: Channels,
    peak: int | None,
    threads: int,
    decoded: Iterable[np.ndarray],
) -> Iterator[np.ndarray]:
    """Pass the decoded pages on, and fill in the report's quality over all so far."""
    total = None
    for original, page in zip(originals, decoded, strict=True):
        fidelity = compare(original, page, channels, peak, threads)
        total = fidelity if total is None else total + fidelity
        note_fidelity(report, total)
        yield page
