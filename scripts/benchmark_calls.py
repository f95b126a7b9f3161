"""Time library calls, in a process of their own so that its memory is theirs. Prints JSON."""

import io
import json
import pickle
import sys
import time
import timeit
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from benchmark_inputs import SAMPLES
from PIL import AvifImagePlugin, Image

import imgcomp
from imgcomp.images import read_array

Image.MAX_IMAGE_PIXELS = None
_BATCH = 64


def timed(call: Callable[[Any], Any], items: Sequence[Any]) -> tuple[list[Any], float]:
    start = time.perf_counter()
    results = [call(item) for item in items]
    return results, time.perf_counter() - start


def pillow_codec(format: str, **options: Any) -> tuple[Callable[..., Any], Callable[..., Any]]:
    def encode(pixels: np.ndarray) -> bytes:
        Image.fromarray(pixels).save(file := io.BytesIO(), format, **options)
        return file.getvalue()

    return encode, lambda data: np.asarray(Image.open(io.BytesIO(data)))


def codec(name: str, threads: int, quality: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """A model's file, or a peer at a setting that gives about the same PSNR on our inputs."""
    if name == "avif":
        AvifImagePlugin.DEFAULT_MAX_THREADS = threads
        return pillow_codec("AVIF", quality=70, subsampling="4:4:4", advanced={"tune": "psnr"})
    if name == "webp":
        return pillow_codec("WEBP", quality=90)
    if name == "j2k":
        options = {"level": 52, "reversible": False, "bitspersample": 12, "numthreads": threads}
        return (
            lambda stack: [imagecodecs.jpeg2k_encode(page, **options) for page in stack],
            lambda pages: np.array([imagecodecs.jpeg2k_decode(page) for page in pages])[..., None],
        )
    model = None if name == "built-in" else imgcomp.load_model(name)
    return (
        lambda pixels: imgcomp.encode(pixels, model, quality=quality, threads=threads),
        lambda data: imgcomp.decode(data, model, threads=threads),
    )


def files_in(path: str) -> list[Path]:
    files = sorted(Path(path).iterdir()) if Path(path).is_dir() else [Path(path)]
    return [file for file in files if file.suffix != ".txt"]


def round_trip(
    encode: Callable[[Any], bytes], decode: Callable[[bytes], Any], items: Sequence[Any]
) -> dict[str, float]:
    coded, encoding = timed(encode, items)
    decoding = timed(lambda data: len(decode(data)), coded)[1]
    return {"encoding": encoding, "decoding": decoding, "bytes": sum(map(len, coded))}


def own_files(path: str, threads: str, quality: str = "") -> dict[str, float]:
    """From files to containers, and from those to the files' bytes."""
    options = {"quality": int(quality)} if quality else {}
    encode = partial(imgcomp.encode_file, threads=int(threads), **options)
    decode = partial(imgcomp.decode_file, threads=int(threads))
    first = (files := files_in(path))[0]
    is_huge = first.stat().st_size > 1 << 24
    round_trip(encode, decode, [SAMPLES / "astronaut.png" if is_huge else first])  # loads kernels
    return round_trip(encode, decode, files)


def jpeg_xl(path: str, threads: str) -> dict[str, float]:
    """Exactly, at its default effort: from a JPEG's bytes, or else from pixels in memory."""
    files, shared = files_in(path), {"numthreads": int(threads)}
    if files[0].suffix == ".jpg":
        encode = partial(imagecodecs.jpegxl_encode_jpeg, **shared)
        decode = partial(imagecodecs.jpegxl_decode_jpeg, **shared)
        return round_trip(encode, decode, [file.read_bytes() for file in files])
    images = map(read_array, files)
    pages = [page for image in images for page in (image if image.ndim == 4 else [image])]
    encode = partial(imagecodecs.jpegxl_encode, lossless=True, effort=7, **shared)
    return round_trip(encode, partial(imagecodecs.jpegxl_decode, **shared), pages)


def coding(path: str, name: str, threads: str, quality: str = "70") -> dict[str, float]:
    images = list(map(read_array, files_in(path)))
    encode, decode = codec(name, int(threads), int(quality))
    decode(encode(images[0][:1] if images[0].ndim == 4 else images[0][:512, :512]))  # loads kernels
    coded, encoding = timed(encode, images)
    decoded, decoding = timed(decode, coded)
    errors = []
    for image, other in zip(images[:1000], decoded, strict=False):
        rows = other[::7] if other.ndim == image.ndim else other[::7, :, 1]  # WebP has no grey
        errors.append(np.mean((image[::7] - rows.astype(np.float32)) ** 2))
    peak = 255 if images[0].itemsize == 1 else 4095
    return {
        "encoding": encoding,
        "decoding": decoding,
        "bytes": sum(
            len(data) if isinstance(data, bytes) else sum(map(len, data)) for data in coded
        ),
        "psnr": float(10 * np.log10(peak**2 / np.mean(errors))),
    }


def opened_by_pillow(path: str, longest: int) -> np.ndarray:
    image = Image.open(path)
    if longest:
        size = [max(round(side * longest / max(image.size)), 1) for side in image.size]
        image.draft(None, (size[0], size[1]))
        return np.asarray(image.resize(size))
    return np.asarray(image)


def random_reads(pack_path: str, folder: str, longest: str = "0") -> dict[str, float]:
    """Images a second of processor time, in batches. Each batch counts at its quickest."""
    pack = imgcomp.open_pack(pack_path)
    order = np.random.default_rng(0).permutation(len(pack)).tolist()
    paths = [f"{folder}/{name}" for name in pack.names]
    readers = {
        "pack": pack.read_many,
        "pillow": lambda batch: [opened_by_pillow(paths[index], int(longest)) for index in batch],
    }
    seconds = dict.fromkeys(readers, 0.0)
    for start, name in product(range(0, len(order), _BATCH), readers):
        read = partial(readers[name], order[start : start + _BATCH])
        seconds[name] += min(timeit.repeat(read, timer=time.process_time, number=1, repeat=7))
    return {name: len(order) / seconds[name] for name in readers}


def reopening(pack_path: str) -> dict[str, float]:
    """What a worker spends on unpickling a pack and reading one image, with the kernels loaded."""
    (pack := imgcomp.open_pack(pack_path))[0]
    return {"seconds": timed(lambda state: pickle.loads(state)[0], [pickle.dumps(pack)])[1]}


class CountedFile(io.BytesIO):
    bytes_read = 0

    def read(self, count: int | None = -1) -> bytes:
        self.bytes_read += len(data := super().read(count))
        return data


def parts(path: str, threads: str, quality: str = "") -> dict[str, float]:
    """A 256×256 crop of a picture or a page of a stack, each with opening, against the whole."""
    pixels, options = read_array(Path(path)), {"quality": int(quality)} if quality else {}
    data, random = imgcomp.encode(pixels, **options), np.random.default_rng(0)
    keys: list[Any] = random.integers(len(pixels), size=40).tolist()
    if pixels.ndim < 4:
        corners = random.integers(np.subtract(pixels.shape[:2], 255), size=(40, 2)).tolist()
        keys = [np.s_[top : top + 256, left : left + 256] for top, left in corners]

    def read(key: Any) -> tuple[float, float]:
        files = [CountedFile(data) for _ in range(3)]
        seconds = min(
            timed(lambda file: imgcomp.open_array(file, threads=int(threads))[key], [file])[1]
            for file in files
        )
        return seconds, files[0].bytes_read / len(data)

    whole = read(...)[0]
    seconds, shares = np.array(list(map(read, keys))).T
    return {
        "whole": whole,
        "time": seconds.mean() / whole,
        "worst time": seconds.max() / whole,
        "bytes": shares.mean(),
        "worst bytes": shares.max(),
    }


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
