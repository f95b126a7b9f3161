"""The established codecs, each on one thread and at its best settings for PSNR."""

import io
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
from PIL import Image


class Peer(NamedTuple):
    """Codes (H, W) or (H, W, 3) unsigned samples, given the number of bits that they use."""

    title: str
    encode: Callable[[np.ndarray, int, int], bytes]  # samples, bits, setting
    encode_exact: Callable[[np.ndarray, int], bytes] | None
    decode: Callable[[bytes], np.ndarray]
    settings: list[range]  # each by rising quality; a target takes the best of them
    ladder: tuple[int, ...]  # the settings of a curve
    deep_ladder: tuple[int, ...] = ()
    most_bits: int = 16
    longest_side: int = 2**30


def _save(samples: np.ndarray, format: str, **options: Any) -> bytes:
    file = io.BytesIO()
    Image.fromarray(samples).save(file, format, **options)
    return file.getvalue()


def _jpeg(samples: np.ndarray, bits: int, setting: int) -> bytes:
    """Qualities 1 to 100 with chroma halved, and then again with full chroma."""
    has_full_chroma, step = divmod(setting - 1, 100)
    return bytes(
        imagecodecs.jpeg8_encode(
            samples,
            step + 1,
            optimize=True,
            subsampling=None if samples.ndim == 2 else "444" if has_full_chroma else "420",
            bitspersample=8 if bits == 8 else 12,
        )
    )


def _webp(samples: np.ndarray, bits: int, quality: int) -> bytes:
    return _save(samples, "WEBP", quality=quality, method=4)


def _webp_exact(samples: np.ndarray, bits: int) -> bytes:
    return _save(samples, "WEBP", lossless=True)


def _avif(samples: np.ndarray, bits: int, quality: int) -> bytes:
    is_grey = samples.ndim == 2
    if bits == 8:  # only Pillow passes the tuning on to libaom
        return _save(
            samples,
            "AVIF",
            quality=quality,
            subsampling="4:0:0" if is_grey else "4:4:4",
            speed=6,
            max_threads=1,
            advanced={"tune": "psnr"},
        )
    # imagecodecs codes one channel losslessly whatever the quality, so grey goes in as colour.
    colour = np.dstack([samples] * 3) if is_grey else samples
    return _plain_avif(colour, bits, quality, "yuv400" if is_grey else "yuv444")


def _plain_avif(
    samples: np.ndarray, bits: int, quality: int = 100, form: str | None = None
) -> bytes:
    depth = max(bits + bits % 2, 8)
    return bytes(
        imagecodecs.avif_encode(
            samples, quality, speed=6, bitspersample=depth, pixelformat=form, numthreads=1
        )
    )


def _jxl(samples: np.ndarray, bits: int, setting: int | None = None) -> bytes:
    """Sixteen settings halve the distance, from 25; None is lossless."""
    distance = 0.0 if setting is None else 25 * 2 ** (-setting / 16)
    return bytes(
        imagecodecs.jpegxl_encode(
            samples,
            distance=distance,
            lossless=setting is None,
            effort=7,
            bitspersample=bits,
            numthreads=1,
        )
    )


def _j2k(samples: np.ndarray, bits: int, setting: int | None = None) -> bytes:
    """The setting is the PSNR to aim at, in tenths of a decibel; None is lossless."""
    level: Any = None if setting is None else setting / 10
    return bytes(
        imagecodecs.jpeg2k_encode(
            samples,
            level,
            reversible=setting is None,
            codecformat="j2k",
            bitspersample=bits,
            numthreads=1,
        )
    )


PEERS = {
    "jpeg": Peer(
        "JPEG",
        _jpeg,
        None,
        imagecodecs.jpeg8_decode,
        [range(1, 101), range(101, 201)],
        (5, 11, 20, 36, 58, 78, 90, 95, 98),
        (1, 3, 7, 16, 35, 65, 87, 95, 98),
        most_bits=12,
        longest_side=65500,
    ),
    "webp": Peer(
        "WebP",
        _webp,
        _webp_exact,
        imagecodecs.webp_decode,
        [range(101)],
        (0, 12, 36, 68, 84, 92, 99),
        most_bits=8,
        longest_side=16383,
    ),
    "avif": Peer(
        "AVIF",
        _avif,
        _plain_avif,
        partial(imagecodecs.avif_decode, numthreads=1),
        [range(100)],
        (12, 26, 40, 55, 69, 81, 91),
        (15, 35, 55, 72, 84, 92, 97),
        most_bits=12,
        longest_side=32768,
    ),
    "jxl": Peer(
        "JPEG XL",
        _jxl,
        _jxl,
        partial(imagecodecs.jpegxl_decode, numthreads=1),
        [range(144)],
        (8, 24, 40, 56, 72, 88, 104),
        (8, 30, 52, 72, 92, 110, 128),
    ),
    "j2k": Peer(
        "JPEG 2000",
        _j2k,
        _j2k,
        partial(imagecodecs.jpeg2k_decode, numthreads=1),
        [range(100, 1100)],
        tuple(range(270, 500, 35)),
        tuple(range(300, 750, 55)),
    ),
}
