"""Containers with changed sections and a correct checksum, through `verify` and `decode`.

For a longer run: PYTHONPATH=tests python tests/batch/test_fuzz.py SECONDS [SEED]
"""

import faulthandler
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
from images.image_files import (
    chunk,
    noise,
    npy_file,
    palette_image,
    pillow_file,
    png_file,
    tiff_file,
)
from PIL import Image, ImageCms

from imgcomp.api.model_files import ModelFinder
from imgcomp.api.recipe import Recipe
from imgcomp.batch.jobs.decoding import DecodeSettings, decode_task, plan_decoding
from imgcomp.batch.jobs.encoding import EncodeSettings, encode_task, plan_encoding
from imgcomp.batch.jobs.verifying import VerifySettings, verify_task
from imgcomp.batch.outputs.writer import Writer
from imgcomp.batch.report import Status
from imgcomp.batch.workers.job import run_batch
from imgcomp.formats.container import Section, read_container, write_container
from imgcomp.images import Description
from imgcomp.images.description import FORMATS
from imgcomp.inputs.walk import Selection

MAX_PIXELS = 10**5
EXTENSIONS = [None] * 6 + [".png", ".jpg", ".tif", ".webp", ".avif", ".bmp", ".gif", ".pnm", ".npy"]


def sources():
    exif = Image.Exif()
    exif.update({274: 6, 34665: {36867: "2020:01:02 03:04:05"}})
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    tagged = {"exif": exif.tobytes(), "icc_profile": profile, "dpi": (72, 72)}
    flat = noise(3, 4, 3).repeat(8, axis=0).repeat(8, axis=1)
    colours = chunk(b"gAMA", (100_000).to_bytes(4)) + chunk(b"cHRM", b"\0\0\x70\0" * 8)
    return {
        "palette.png": pillow_file(palette_image(16), "PNG", transparency=1, **tagged),
        "gamma.png": png_file(8, 8, 8, 2, [bytes(24)] * 8, before=colours),
        "a.jpg": pillow_file(flat, "JPEG", quality=100, comment=b"hi", **tagged),
        "tagged.tif": pillow_file(flat, "TIFF", **tagged),
        "stack.tif": tiff_file(noise(2, 9, 11, dtype=np.int16, top=-32000)),
        "a.webp": pillow_file(flat, "WEBP", lossless=True, xmp=b"<x/>"),
        "a.bmp": pillow_file(palette_image(16), "BMP"),
        "a.gif": pillow_file(palette_image(16), "GIF", comment=b"hi"),
        "a.ppm": pillow_file(flat, "PPM"),
        "a.npy": npy_file(np.asfortranarray(flat)),
        "float.tif": tiff_file(np.ones((4, 4))),
    }


def run(job, task, settings):
    (report,) = run_batch(job, [task], settings, lambda task: lambda size: nullcontext(1))
    Writer().publish(report)
    assert "a fault in imgcomp" not in (report.reason or ""), report.reason
    return report


def containers():
    with tempfile.TemporaryDirectory() as folder:
        for name, data in sources().items():
            Path(folder, name).write_bytes(data)
        outputs = []
        for name, options in {"exact": {}, "lossy": {"quality": 70, "nodata": 0}}.items():
            settings = EncodeSettings(recipe := Recipe.of(None, options))
            tasks = plan_encoding(Selection([folder], None, ["*.imgc"]), f"{folder}/{name}", recipe)
            outputs += [Path(run(encode_task, task, settings).output) for task in tasks]
        return [read_container(path.read_bytes()) for path in outputs]


def changed(data, generator):
    start = generator.randint(0, min(len(data), generator.choice([8, 64, len(data)])))
    count = generator.choice([1, 1, 1, 2, 4])
    piece = generator.choice([generator.randbytes(count), bytes(count), b"\xff" * count, b"../"])
    rest = generator.choice([start + len(piece)] * 6 + [start, len(data)])
    return bytes(data[:start]) + piece + bytes(data[rest:])


def crafted(seeds, generator):
    sections = dict(generator.choice(seeds))
    if Section.SOURCE not in sections or generator.random() < 0.3:
        tag = generator.choice(list(sections))
        return write_container(sections | {tag: changed(sections[tag], generator)})
    # Records are changed before they are deflated, or few changes would reach the writers.
    mine, other = (
        Description.from_bytes(found.get(Section.SOURCE, b"\0"))
        for found in (sections, generator.choice(seeds))
    )
    records = [
        (name, changed(content, generator) if generator.random() < 0.4 else content)
        for name, content in mine.records + other.records * (generator.random() < 0.3)
    ]
    format = generator.choice([mine.format] * 20 + list(FORMATS))
    description = replace(mine, format=format, records=tuple(records))
    return write_container(sections | {Section.SOURCE: description.to_bytes()})


def try_container(data, extension):
    """Whether it decodes. Either way, nothing but the reported output may appear."""
    with tempfile.TemporaryDirectory() as folder:
        path, output = Path(folder, "a.imgc"), Path(folder, "out")
        path.write_bytes(data)
        finder = ModelFinder()
        settings = DecodeSettings(finder, extension=extension, max_pixels=MAX_PIXELS)
        [task] = plan_decoding(Selection([str(path)]), f"{output}/", settings)
        verified = run(verify_task, task, VerifySettings(finder, max_pixels=MAX_PIXELS))
        decoded = run(decode_task, task, settings)
        written = set(Path(folder).rglob("*")) - {path, output}
    is_decoded = decoded.status is not Status.ERROR
    assert written == ({output / Path(decoded.output).name} if is_decoded else set())
    assert extension or is_decoded == (verified.status is not Status.ERROR)
    return is_decoded


def test_crafted_containers_decode_or_get_a_message():
    seeds, generator = containers(), random.Random(0)
    outcomes = {
        try_container(crafted(seeds, generator), generator.choice(EXTENSIONS)) for _ in range(300)
    }
    assert outcomes == {True, False}


def fuzz(seconds, seed=1):
    seeds, generator, outcomes = containers(), random.Random(seed), Counter()
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        faulthandler.dump_traceback_later(60, exit=True)
        is_decoded = try_container(crafted(seeds, generator), generator.choice(EXTENSIONS))
        outcomes["decoded" if is_decoded else "refused"] += 1
    print(dict(outcomes))


if __name__ == "__main__":
    fuzz(*map(int, sys.argv[1:]))
