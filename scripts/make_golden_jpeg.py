"""Make the files of tests/golden/jpeg/ that are missing, with PYTHONPATH=tests.

Each is named after the start of its source's SHA-256, and is first checked by the plain decoder.
"""

import golden
import numpy as np
from jpeg_components import photo, saved_twice
from jpeg_files import by_libjpeg, picture, saved
from reference import container

import imgcomp
from imgcomp.formats.model import BUILTIN_FOLDER
from imgcomp.training.jpeg.tiles import tiles_of
from imgcomp.training.jpeg.trainer import Shape, Trainer

FROZEN = golden.Folder("jpeg")
MODEL = FROZEN.path / "trained.imgm"


def mostly_flat() -> np.ndarray:
    """Enough blocks for two stripes, with detail where they meet."""
    pixels = np.full((1216, 1216, 3), 200, np.uint8)
    pixels[560:660, :100] = photo("coffee", 100, 100)
    return pixels


def speckled() -> np.ndarray:
    pixels = picture().astype(np.uint16) * 16
    pixels[40::9, 40::11] = 4095
    return pixels


# Each source, with its effort.
SOURCES = {
    "small": (saved, 1),
    "medium": (saved, 3),
    "large": (lambda: saved(subsampling=1, quality=98, progressive=True), 5),
    "trained": (lambda: saved(mode="CMYK", quality=30), 3),
    "tall": (lambda: saved(picture(540, 24), mode="L"), 3),
    "deep": (lambda: by_libjpeg(speckled(), bitspersample=12, level=99), 3),
    "twice": (lambda: saved_twice(photo("grass", 80, 80), 30), 3),
    "stripes": (lambda: saved(mostly_flat()), 3),
}


def make_model() -> None:
    random = np.random.default_rng(0)
    trainer = Trainer.from_scratch([Shape(32, [1, 5]), Shape(32, [])], random)
    tiles = list(tiles_of(saved(photo("astronaut", 512, 512), "CMYK", quality=30), 1))
    trainer.learn(tiles * 4, 3e-3, (0, 1), random, 1)
    trainer.model().save(MODEL)


if __name__ == "__main__":
    if not MODEL.exists():
        make_model()
    models = [container.read_model(p.read_bytes()) for p in (MODEL, *BUILTIN_FOLDER.glob("*.imgm"))]
    for name, (make, effort) in FROZEN.missing(SOURCES):
        model = imgcomp.load_model(MODEL) if name == "trained" else None
        source, met = make(), set()
        data = imgcomp.encode_file(source, model, effort=effort)
        assert container.decode(data, models, met) == source
        print(name, len(data), sorted(met))
        FROZEN.add(name, data, golden.short_hash(source))
