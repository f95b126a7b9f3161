"""Small JPEG files of every kind, for the tests of the bitstream and of segments."""

import io
from functools import cache
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image
from reference import segments as reference

from imgcomp.coders.jpeg.bitstream import find_stream, read_stream


@cache
def picture(height=53, width=75):
    """A photograph with a flat corner, where end-of-band runs are long."""
    photo = Image.open(Path(__file__).parents[1] / "sample_images/astronaut.png")
    pixels = np.array(photo.convert("RGB").resize((width, height)))
    pixels[height // 2 :, width // 3 :] = 90
    return pixels


def saved(pixels=None, mode="RGB", format="JPEG", **options):
    image = Image.fromarray(picture() if pixels is None else pixels).convert(mode)
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def taken_apart(data, threads=1):
    """Where the first stream starts, the stream, and where it ends."""
    start = find_stream(memoryview(data), 0)
    return start, *read_stream(memoryview(data), start, 1 << 24, threads)


def plain_stream(stream, met):
    """The stream as the reference decoder holds it."""
    plain = reference.read_outline(stream.outline(), met)
    for theirs, ours in zip(plain.components, stream.components(), strict=True):
        theirs.coefficients[...] = ours.coefficients
        assert (theirs.sampling, *theirs.quantisation) == (ours.sampling, *ours.quantisation)
    return plain


def plainly_written(data, change=lambda stream: None):
    """The file as the reference decoder writes it, after a change to its stream."""
    start, stream, end = taken_apart(data)
    change(plain := plain_stream(stream, set()))
    return data[:start] + reference.write_stream(plain, set()) + data[end:]


def irregular(data, seed=0, **choices):
    """The same picture with each item of the named lists drawn from the given bytes."""
    random = np.random.default_rng(seed)

    def change(stream):
        for scan in stream.scans:
            for name, values in choices.items():
                setattr(scan, name, random.choice(values, 1000).tolist().__getitem__)

    return plainly_written(data, change)


def scan_by_scan(data):
    """A baseline file with a scan for each component."""

    def change(stream):
        (whole,) = stream.scans
        header, stream.scans = whole.lead[-1], []
        for index, member in enumerate(whole.members):
            lead = [] if index else whole.lead[:-4]
            lead += [b"\xff\xda\0\x08\x01" + header[1 + 2 * index :][:2] + header[-3:]]
            stream.scans.append(type(whole)(**vars(whole) | {"lead": lead, "members": [member]}))

    return plainly_written(data, change)


def without_huffman_tables(data):
    return data[: data.index(b"\xff\xc4")] + data[data.index(b"\xff\xda") :]


def by_libjpeg(pixels, **options):
    return bytes(imagecodecs.jpeg8_encode(pixels, **options))


@cache
def jpeg(kind):
    return KINDS[kind]()


RESTARTS = {"restart_marker_blocks": 1, "optimize": True}
KINDS = {
    "4:2:0": lambda: saved(),
    "4:2:2": lambda: saved(subsampling=1, quality=30),
    "4:4:4, optimised": lambda: saved(subsampling=0, quality=100, optimize=True),
    "4:1:1": lambda: by_libjpeg(picture(), subsampling="411"),
    "4:4:0": lambda: by_libjpeg(picture(), subsampling="440"),
    "grey": lambda: saved(mode="L"),
    "grey with factors": lambda: saved(mode="L", subsampling=2),
    "cmyk": lambda: saved(mode="CMYK"),
    "ycck": lambda: by_libjpeg(
        picture().take([0, 1, 2, 0], 2), colorspace="CMYK", outcolorspace="YCCK"
    ),
    "12 bits": lambda: by_libjpeg(picture().astype(np.uint16) * 16, bitspersample=12, level=99),
    "wide steps": lambda: saved(qtables=[[300] * 64, [2] * 64]),
    "one pixel": lambda: saved(picture()[:1, :1]),
    "progressive": lambda: saved(progressive=True, quality=90),
    "progressive cmyk": lambda: saved(mode="CMYK", progressive=True, quality=100),
    "progressive with restarts": lambda: saved(progressive=True, restart_marker_rows=1),
    "restarts": lambda: saved(restart_marker_blocks=3),
    "a scan for each component": lambda: scan_by_scan(saved()),
    "motion jpeg": lambda: without_huffman_tables(saved()),
    "no end marker": lambda: saved()[:-2],
    "bytes between segments": lambda: jpeg("progressive").replace(
        b"\xff\xda", b"\0junk\xff\xff\xff\xda"
    ),
    "padded with zeros": lambda: irregular(saved(**RESTARTS), padding=[0x7F]),
    "padded at random": lambda: irregular(saved(mode="L", **RESTARTS), padding=range(256)),
    "fill bytes": lambda: irregular(saved(**RESTARTS), fill_bytes=[0, 1, 5]),
    "spare runs of zeros": lambda: irregular(saved(optimize=True), quirks=[0, 1, 2, 3]),
    "no end-of-band runs": lambda: irregular(jpeg("progressive"), quirks=[4]),
    "broken end-of-band runs": lambda: irregular(jpeg("progressive"), quirks=[0, 0, 0, 1, 3, 4]),
}
