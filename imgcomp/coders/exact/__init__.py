"""Integer samples, exactly or within a bound, by whichever coder suits them."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from imgcomp.coders.bounded import decode_bounded, encode_bounded
from imgcomp.errors import NewerFormatError
from imgcomp.formats.fields import Buffer, ByteReader
from imgcomp.formats.model import Model
from imgcomp.options import DEFAULT_EFFORT


class Method(IntEnum):
    SAMPLES = 0


@dataclass
class ExactCoder:
    """One for each container, which names the model only if it `has_used_model`.

    Samples are (pages, H, W, C), of bool or an integer type of up to 32 bits. Their shape and type
    are not stored, nor is the bound. Where `holes` is true they cost nothing, and decode to
    anything.
    """

    model: Model | None = None
    effort: int = DEFAULT_EFFORT
    has_used_model: bool = False

    def encode(
        self, samples: np.ndarray, bound: int, threads: int, holes: np.ndarray | None = None
    ) -> bytes:
        return bytes([Method.SAMPLES]) + encode_bounded(
            _as_channels(samples), bound * _is_narrow(samples), threads
        )

    def decode(
        self,
        data: Buffer,
        out: np.ndarray,
        bound: int,
        threads: int,
        holes: np.ndarray | None = None,
    ) -> None:
        if (reader := ByteReader(data)).byte() != Method.SAMPLES:
            raise NewerFormatError("the file uses an unknown way of coding; upgrade imgcomp")
        pages, height, width, _ = out.shape
        page = _as_channels(out)
        decode_bounded(reader.rest(), page, bound * _is_narrow(out), threads)
        out[:] = page.view(out.dtype).reshape(height, width, pages, -1).transpose(2, 0, 1, 3)


def _is_narrow(samples: np.ndarray) -> bool:
    return samples.dtype in (np.uint8, np.uint16, np.int16)


def _as_channels(samples: np.ndarray) -> np.ndarray:
    page = np.ascontiguousarray(samples.transpose(1, 2, 0, 3)).reshape(*samples.shape[1:3], -1)
    return page if _is_narrow(page) else page.view(np.uint8)
