"""An image as a model rebuilds it from a few components, and as it really codes it."""

from typing import NamedTuple

import numpy as np

from imgcomp.analysis.inspection.portrait import Portrait
from imgcomp.analysis.viewing import View, layout_of, some_pages
from imgcomp.api.container import Container, Decoding
from imgcomp.batch.report import Report
from imgcomp.channels import usual_channels
from imgcomp.formats.fields import BitReader, ByteReader
from imgcomp.formats.groups import Mode, open_group, split_groups
from imgcomp.formats.layout import Layout
from imgcomp.images import SourceImage
from imgcomp.options import EncodeOptions
from imgcomp.pipeline.distortion import compare
from imgcomp.pipeline.pages import encode_pages
from imgcomp.pipeline.seams import Smoothing
from imgcomp.primitives.colour import read_colour_map
from imgcomp.training.fit import pictures_of

_LARGEST_SIDE, _DETAIL_SIDE = 800, 512  # in a larger image, blocks would be too small to see


class Example(NamedTuple):
    heading: str
    pictures: list[tuple[str, np.ndarray]]  # each with its caption
    bits: list[int] | None  # for each component of luma, if coded at a fixed rate


def work_example(
    portrait: Portrait, image: SourceImage, options: EncodeOptions, threads: int, report: Report
) -> Example:
    """Of the first page as a picture, without alpha. Puts the size and the PSNR in `report`."""
    model, page = portrait.model, next(some_pages(image))
    channels = usual_channels(page.shape[2])._replace(alpha=False)
    layout = Layout(page.shape[:2] if page.shape[2] == 1 else page.shape, page.dtype)
    data = encode_pages([page], layout, model, options, channels=channels, threads=threads)
    container = Container.from_bytes(data)
    (decoded,) = container.pages(Decoding(model, threads, page.size))
    fidelity = compare(page, decoded, channels, options.peak)
    report.set_layout(layout)
    report.container_bytes, report.peak = len(data), fidelity.peak
    report.psnr, report.max_error = fidelity.psnr, fidelity.max_error

    area, view, counts = _shown_area(page), View(page, image), portrait.part_counts
    shown = page[area]
    groups = [
        portrait.reconstructions(whole._replace(pixels=whole.pixels[area]), counts)
        for whole in pictures_of(page)
    ]
    pictures = [("Original", view.rgb(shown))]
    for count, *parts in zip(counts, *groups, strict=True):
        rebuilt = np.dstack(parts)
        psnr = _decibels(compare(shown, rebuilt, channels, fidelity.peak).psnr)
        caption = f"{count} {portrait.part}{'s' * (count > 1)}: {psnr}"
        pictures.append((caption, view.rgb(rebuilt)))
    caption = f"Quantised: {report.ratio:,.1f}:1, {_decibels(fidelity.psnr)}"
    pictures.append((caption, view.rgb(decoded[area])))
    remarks = {
        f"as {page.dtype}": page.dtype != image.dtype,
        "first page": layout_of(image).pages > 1,
        "first channel shown": view.channels < page.shape[2],
        "centre shown (quantised figures are of the whole)": shown.shape != page.shape,
    }
    heading = [_target(options), *portrait.remarks(page), *filter(remarks.get, remarks)]
    header = _fixed_rate_header(container) if options.fixed_rate else None
    bits = None if header is None else portrait.bits_spent(header)
    return Example("; ".join(heading), pictures, bits)


def _shown_area(page: np.ndarray) -> tuple[slice, ...]:
    lengths = page.shape[:2]
    side = _DETAIL_SIDE if max(lengths) > _LARGEST_SIDE else _LARGEST_SIDE
    starts = [max(length - side, 0) // 64 * 32 for length in lengths]
    return tuple(slice(start, start + side) for start in starts)


def _decibels(psnr: float | None) -> str:
    return "exact" if psnr is None else f"{psnr:.1f} dB"


def _target(options: EncodeOptions) -> str:
    flags = {"-q": options.quality, "--psnr": options.psnr}
    flags |= {"--bpp": options.bpp, "--ratio": options.ratio}
    given = [f"{flag} {value:g}" for flag, value in flags.items() if value is not None]
    return " ".join(["quantised with", *given, *["--fixed-rate"] * options.fixed_rate])


def _fixed_rate_header(container: Container) -> BitReader | None:
    """The first, from its quantisers on. A flat image has none, since it is kept exact."""
    assert container.layout is not None
    reader = ByteReader(container.tiles[0] or b"")
    if container.tiles.head.has_seams:
        Smoothing.read(reader, container.layout.channels, container.layout.dtype)
    for channels, group in split_groups(reader.rest(), container.layout.channels):
        mode, header = open_group(group)
        if mode is Mode.PATCHED:
            mode, header = open_group(header.source.parts(2)[1])
        if mode is Mode.LOSSY:
            read_colour_map(header, channels.stop - channels.start, container.layout.dtype)
            if header.get(1):
                return header
    return None
