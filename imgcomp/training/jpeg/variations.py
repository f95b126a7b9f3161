"""Photographs saved as JPEG in the many ways that cameras, editors and web sites do."""

import io
import string
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from imgcomp.coders.jpeg.zigzag import SIDE, ZIGZAG
from imgcomp.training.jpeg.tiles import Tile, tiles_of

Choice = TypeVar("Choice")
_SIDES = 200, 330  # of the result, which is then one tile
_RESAMPLING = [Image.Resampling[name] for name in ("LANCZOS", "BICUBIC", "BILINEAR", "BOX")]
_SUBSAMPLINGS = {"4:4:4": 0.42, "4:2:2": 0.13, "4:2:0": 0.45}
_QUALITIES = {(30, 70): 0.12, (75, 76): 0.15, (70, 91): 0.35, (90, 99): 0.32, (99, 101): 0.06}
_LETTERS = string.ascii_letters + string.digits + "etaoinshr      " * 8
_FREQUENCY = np.hypot(*np.mgrid[:SIDE, :SIDE]).ravel()


def varied_tiles(
    photo: Image.Image, tables: Sequence[Sequence[np.ndarray]], random: np.random.Generator
) -> list[Tile]:
    """A random piece of an RGB photo. `tables` has quantisation tables of real files to borrow."""

    def sometimes(share: float) -> bool:
        return random.random() < share

    scale = 1 if sometimes(0.4) else 2 ** random.uniform(-1, 0.9)
    size = np.minimum(random.integers(*_SIDES, 2) / scale, photo.size).astype(int)
    corner = random.integers(0, np.subtract(photo.size, size) + 1)
    image = photo.crop((*corner.tolist(), *(corner + size).tolist()))
    if turn := int(random.integers(8)):
        image = image.transpose(Image.Transpose(turn - 1))
    if sometimes(0.05):
        image = _lettered(image, random)
    elif sometimes(0.015):
        image = image.convert("L").point(lambda grey: 255 * (grey > 100)).convert("RGB")
    if sometimes(0.25):  # an earlier generation, which leaves its marks on another grid
        image = Image.open(io.BytesIO(_saved(image, tables, random)))
        left, top = random.integers(0, SIDE, 2).tolist()
        image = image.crop((left, top, image.width, image.height))
    if sometimes(0.15):
        noise = random.normal(0, random.uniform(0.5, 4), (image.height, image.width, 3))
        noise += noise[:, :, :1] * random.uniform(0, 1.5)
        image = Image.fromarray(np.rint(np.asarray(image) + noise).clip(0, 255).astype(np.uint8))
    if scale != 1:
        width, height = (max(round(side * scale), 1) for side in image.size)
        image = image.resize((width, height), _RESAMPLING[random.choice(4, p=[0.5, 0.3, 0.1, 0.1])])
    if sometimes(0.3):
        radius, percent = random.uniform(0.4, 1.2), int(random.integers(30, 150))
        image = image.filter(ImageFilter.UnsharpMask(radius, percent, int(random.integers(3))))
    if sometimes(0.04):
        image = image.convert("L").convert(random.choice(["L", "RGB"]))
    if sometimes(0.12):  # saved again as it is, on the same grid
        image = Image.open(io.BytesIO(_saved(image, tables, random)))
    tiles = list(tiles_of(_saved(image, tables, random), 1))
    if sometimes(0.08):
        for tile in tiles:
            _thin_out(tile, random)
    return tiles


def _lettered(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """Lines of text, as in a screenshot or a scan: mostly on a plain ground, and mostly black."""
    ground, ink = (tuple(random.integers(0, 256, 3).tolist()) for _ in range(2))
    if random.random() < 0.6:
        ground, ink = (255, 255, 255), (0, 0, 0)
    if random.random() < 0.85:
        image = Image.new("RGB", image.size, ground)
    draw, height = ImageDraw.Draw(image), round(2 ** random.uniform(3.3, 5.5))
    draw.fontmode = "L" if random.random() < 0.7 else "1"
    font = ImageFont.load_default(height)
    for top in range(0, image.height, round(height * random.uniform(1.1, 2.5))):
        text = "".join(
            random.choice(list(_LETTERS), random.integers(3 * image.width // height + 1))
        )
        draw.text((0, top), text, ink, font)
        if random.random() < 0.15:
            draw.rectangle(
                (int(random.integers(image.width)), top, image.width, top + 2 * height), outline=ink
            )
    return image


def _saved(
    image: Image.Image, tables: Sequence[Sequence[np.ndarray]], random: np.random.Generator
) -> bytes:
    """Under the standard's tables at some quality, borrowed tables, or made-up ones."""
    kind, options = random.random(), dict[str, object]()
    if kind < 0.65 or not tables:
        options["quality"] = int(random.integers(*_drawn(_QUALITIES, random)))
    else:
        if kind < 0.88:
            borrowed = tables[int(random.integers(len(tables)))]
            steps = [table[np.argsort(ZIGZAG)] * 2 ** random.normal(0, 0.4) for table in borrowed]
        else:
            slope = 1 + (_FREQUENCY * random.uniform(0, 0.6)) ** random.uniform(1, 1.6)
            steps = [slope * 2 ** random.uniform(0, 3.5)] * 2
        options["qtables"] = [np.rint(table).clip(1, 255).astype(int).tolist() for table in steps]
    file = io.BytesIO()
    image.save(file, "JPEG", subsampling=_drawn(_SUBSAMPLINGS, random), **options)
    return file.getvalue()


def _drawn(shares: dict[Choice, float], random: np.random.Generator) -> Choice:
    return list(shares)[random.choice(len(shares), p=list(shares.values()))]


def _thin_out(tile: Tile, random: np.random.Generator) -> None:
    """Drop many of the ±1 that follow a run of zeros, as an encoder with a trellis does."""
    for component in tile:
        blocks = component.coefficients
        is_lone = (np.abs(blocks[..., 3:]) == 1) & (blocks[..., 2:-1] == 0)
        chance = np.where(blocks[..., 1:-2] == 0, 0.6, 0.3)
        blocks[..., 3:][is_lone & (random.random(is_lone.shape) < chance)] = 0
