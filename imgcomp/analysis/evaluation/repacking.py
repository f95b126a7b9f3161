"""Codecs that keep a JPEG file byte for byte. Coding its pixels exactly would only enlarge it."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import imagecodecs

from imgcomp.analysis.evaluation.curves import Point
from imgcomp.api.files import decode_file, encode_file
from imgcomp.errors import Error, TargetError
from imgcomp.formats.model import Model
from imgcomp.options import EncodeOptions
from imgcomp.system import process_clock

_LEPTON = "lepton_jpeg_python"
_ONE_THREAD = {"max_partitions": 1}


class Repacker(NamedTuple):
    encode: Callable[[bytes], Any]
    decode: Callable[[bytes], Any]

    def measure(self, source: bytes) -> Point:
        """A file that it refuses or spoils would be kept as it is."""
        try:
            start = process_clock()  # not the thread's, since Lepton works on one of its own
            coded = self.encode(source)
            middle = process_clock()
            decoded = self.decode(coded)
        except Error:
            raise
        except Exception:  # each library has its own kinds
            return Point(len(source), None, 0, 255, 0, 0)
        size = len(coded if decoded == source else source)
        return Point(size, None, 0, 255, middle - start, process_clock() - middle)


def installed_repackers() -> tuple[str, ...]:
    return ("jxl", "lepton") if find_spec(_LEPTON) else ("jxl",)


def peer_repacker(name: str) -> Repacker:
    if name == "jxl":
        return Repacker(
            partial(imagecodecs.jpegxl_encode_jpeg, numthreads=1),
            partial(imagecodecs.jpegxl_decode_jpeg, numthreads=1),
        )
    if name != "lepton":
        raise TargetError("it cannot give back a JPEG file's bytes")
    lepton = import_module(_LEPTON)
    return Repacker(
        lambda data: lepton.compress_bytes(data, _ONE_THREAD),
        lambda data: lepton.decompress_bytes(data, _ONE_THREAD),
    )


def own_repacker(model: Model | None, options: EncodeOptions, max_pixels: int) -> Repacker:
    encode = partial(encode_file, lossless=True, effort=options.effort)
    return Repacker(
        partial(encode, model=model, threads=1, max_pixels=max_pixels),
        partial(decode_file, model=model, threads=1, max_pixels=max_pixels),
    )
