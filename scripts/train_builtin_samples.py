#!/usr/bin/env python3
"""Train one of the built-in sample networks, and save it under its id.

It learns from pictures as they are, and from deep images, stacks and bands made up from those,
both exact and under bounds. To ship one, put the file in imgcomp/models/ and give it a new number
in imgcomp/coders/samples/__init__.py. Keep the networks of earlier releases: files name them.
"""

import argparse
import io
from pathlib import Path

import numpy as np
from PIL import Image
from rich.progress import track

from imgcomp.threads import thread_count
from imgcomp.training.samples.trainer import Trainer, rates, untrained

# The layers' widths, the rounds and the learning rate.
RECIPES = {"small": ((32,), 60, 1e-2), "large": ((48, 32, 32), 300, 7e-3)}
HASTE = 2
TILES_PER_ROUND, STEPS_PER_ROUND = 24, 300
SPACINGS = 5, 11
HEIGHT, WIDTH = 128, 256
BOUNDS, BOUND_SHARES = (0, 1, 2, 3, 4, 8), (0.7, 0.12, 0.05, 0.03, 0.07, 0.03)
RANDOM = np.random.default_rng(0)


def pick(items):
    return items[RANDOM.integers(len(items))]


def log_uniform(low: float, high: float) -> float:
    return low * (high / low) ** RANDOM.random()


def crop(picture: np.ndarray, height: int = HEIGHT, width: int = WIDTH) -> np.ndarray:
    """Of (H, W, C) samples, turned at random, and on the grid of any blocks."""
    picture = picture.swapaxes(0, 1) if RANDOM.random() < 0.3 else picture
    top, left = (
        RANDOM.integers(max(have - want, 0) + 1) // 8 * 8
        for have, want in zip(picture.shape, (height, width), strict=False)
    )
    return picture[top : top + height, left : left + width][:, :: pick([1, -1])]


def resized(plane: np.ndarray, height: int = HEIGHT, width: int = WIDTH) -> np.ndarray:
    image = Image.fromarray(np.ascontiguousarray(plane, np.float32))
    return np.asarray(image.resize((width, height), pick([Image.BICUBIC, Image.LANCZOS])))


def scene(picture: np.ndarray) -> np.ndarray:
    """(C, HEIGHT, WIDTH) floats from 0 to about 1, enlarged or shrunk."""
    zoom = log_uniform(0.3, 2)
    part = crop(picture, int(HEIGHT * zoom), int(WIDTH * zoom))
    return np.stack([resized(plane) for plane in np.moveaxis(part, 2, 0)]).clip(0) / (
        part.max() + 1.0
    )


def noise(count: int) -> np.ndarray:
    """(count, HEIGHT, WIDTH) of unit variance: white, or smoothed as by a scanner."""
    values = RANDOM.standard_normal((count, HEIGHT, WIDTH), np.float32)
    side = pick([0, 0, 0, RANDOM.uniform(0.05, 0.3), RANDOM.uniform(0.3, 0.6)])
    for axis in (1, 2) * pick([1, 1, 2]) if side else ():
        values += side * (np.roll(values, 1, axis) + np.roll(values, -1, axis))
    return values / values.std()


def measured(planes: np.ndarray) -> np.ndarray:
    """As an instrument would record (n, HEIGHT, WIDTH) floats, perhaps with a blank surround."""
    is_deep = RANDOM.random() < 0.65
    peak = log_uniform(200, 20000) if is_deep else log_uniform(40, 300)
    values = planes * np.float32(peak)
    floor, gain = log_uniform(0.2, peak / 30), pick([0, log_uniform(0.001, 1) * peak / 200])
    values += noise(len(values)) * np.sqrt(floor**2 + gain * values.clip(0))
    values += pick([0, 0, peak / 30])
    if RANDOM.random() < 0.2:
        values *= resized(RANDOM.random((2, 4))) > 0.4
    if not is_deep:
        return np.rint(values).clip(0, 255).astype(np.uint8)
    return np.rint(values).clip(0, 32767).astype(pick([np.uint16, np.int16]))


def enlarged(planes: np.ndarray) -> np.ndarray:
    """The top left of (n, H, W) planes at their full size, by repeating rows and columns."""
    zoom = pick([1.1, 1.25, 2, 2, 3])
    rows, columns = ((np.arange(side) / zoom).astype(int) for side in planes.shape[1:])
    return planes[:, rows][:, :, columns]


def as_photo(picture: np.ndarray) -> np.ndarray:
    """As it is; or with grain, with colour at half size, as a decoded JPEG, or in grey."""
    image, kind = Image.fromarray(crop(picture).squeeze()), RANDOM.random()
    if image.mode != "RGB" or kind < 0.55:
        return np.atleast_3d(image)[None]
    if kind < 0.65:
        image.save(file := io.BytesIO(), "JPEG", quality=int(RANDOM.integers(75, 100)))
        return np.asarray(Image.open(file))[None]
    if kind < 0.7:
        return np.atleast_3d(image.convert("L"))[None]
    colours = np.moveaxis(np.asarray(image, np.float32), 2, 0)
    if colours.shape[1:] == (HEIGHT, WIDTH):
        colours = colours + noise(1) * log_uniform(0.3, 3) + noise(3) * log_uniform(0.1, 2)
        if kind < 0.85:
            luma = np.rint(np.tensordot([0.3, 0.59, 0.11], colours, 1))
            colours = luma + [resized(resized(c - luma, HEIGHT // 2, WIDTH // 2)) for c in colours]
    return np.moveaxis(np.rint(colours).clip(0, 255).astype(np.uint8), 0, 2)[None]


def as_stack(picture: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Pages that drift, warp and fade from one scene towards another."""
    first, second = pick(scene(picture)), pick(scene(other))
    down, across = np.gradient(first)
    reach, fade = log_uniform(0.05, 2), log_uniform(0.003, 0.15)
    drift = down * resized(RANDOM.normal(0, reach, (6, 12)))
    drift += across * resized(RANDOM.normal(0, reach, (6, 12)))
    pages = [first + page * (drift + fade * (second - first)) for page in range(4)]
    pages += noise(4).cumsum(axis=0) * log_uniform(0.0005, 0.03)
    return measured(pages.astype(np.float32))[..., None]


def as_bands(picture: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Blends of a few sources that change from band to band; some bands have a coarser grid."""
    sources = scene(picture) ** RANDOM.uniform(1, 2.2)
    sources = np.concatenate([sources, sources[:1] ** 2, scene(other)[:1] * log_uniform(0.01, 0.3)])
    blends = RANDOM.random(len(sources))
    blends = blends + RANDOM.normal(0, log_uniform(0.02, 0.5), (5, len(sources))).cumsum(axis=0)
    bands = np.tensordot(blends.astype(np.float32), sources, 1)
    bands -= bands.min(axis=(1, 2), keepdims=True)
    bands = measured(bands / (bands.max() + 1e-3))
    if RANDOM.random() < 0.3:
        coarse = RANDOM.random(len(bands)) < 0.4
        bands[coarse] = enlarged(bands[coarse])
    return np.moveaxis(bands, 0, 2)[None]


def draw_tile(folders: list[list[np.ndarray]]) -> np.ndarray:
    """The first folder gives half of the pictures."""
    picture, other = (pick(pick([folders[0], pick(folders[1:] or folders)])) for _ in range(2))
    kind = RANDOM.random()
    if kind < 0.02:
        return enlarged(as_photo(picture)[0].T).T[None]
    if kind < 0.66 or min(*picture.shape[:2], *other.shape[:2]) < HEIGHT:
        return as_photo(picture)
    return (as_stack if kind < 0.84 else as_bands)(picture, other)


def read_picture(path: Path) -> np.ndarray:
    image = Image.open(path)
    return np.atleast_3d(image if image.mode in ("L", "I;16") else image.convert("RGB"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=RECIPES)
    parser.add_argument("folders", type=Path, nargs="+", help="of PNG files; photographs first")
    parser.add_argument("-o", "--output", type=Path, default=Path(), help="folder for the model")
    parser.add_argument("--rounds", type=int, help="instead of the recipe's")
    arguments = parser.parse_args()
    folders = [list(map(read_picture, sorted(f.glob("*.png")))) for f in arguments.folders]
    widths, rounds, rate = RECIPES[arguments.network]
    rounds = arguments.rounds or rounds
    trainer = Trainer([untrained(widths, RANDOM) for _ in range(2)], RANDOM)
    for index in track(range(rounds), "training"):
        for _ in range(TILES_PER_ROUND if index else 8 * TILES_PER_ROUND):
            trainer.record(draw_tile(folders), int(RANDOM.choice(BOUNDS, p=BOUND_SHARES)), SPACINGS)
        for role in range(2):
            trainer.learn(role, rates(rate, index, rounds, STEPS_PER_ROUND), thread_count(None))
    model = trainer.model(HASTE)
    model.save(path := arguments.output / f"{model.id}.imgm")
    print(path)


if __name__ == "__main__":
    main()
