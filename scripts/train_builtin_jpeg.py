#!/usr/bin/env python3
"""Train one of the built-in JPEG networks, and save it under its id.

It learns from photographs, saved as JPEG in varied ways, and from JPEG files as they are. To ship
it, put the file in imgcomp/models/ and give it a new number in imgcomp/coders/jpeg/coefficients.py.
Keep the networks of earlier releases: files name them.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image
from rich.progress import track

from imgcomp.coders.jpeg.coefficients import count_blocks
from imgcomp.threads import thread_count
from imgcomp.training.jpeg.tiles import tiles_of
from imgcomp.training.jpeg.trainer import ROUND_BLOCKS, Shape, Trainer
from imgcomp.training.jpeg.variations import varied_tiles

# The lead's shape, any followers', the rounds and the learning rate.
RECIPES = {
    "small": (Shape(32, []), 60, 2e-3),
    "medium": (Shape(32, [0, 3]), Shape(32, [0]), 280, 2e-3),
    "large": (Shape(96, range(8)), Shape(96, range(4)), 340, 1.3e-3),
}
REAL_SHARE = 0.14  # of the tiles, taken from the JPEG files as they are
SHRUNK_SIDE = 700  # JPEG files also serve as photographs, at about this size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=RECIPES)
    parser.add_argument("files", type=Path, nargs="+", help="PNG photographs and JPEG files")
    parser.add_argument("-o", "--output", type=Path, default=Path(), help="folder for the model")
    parser.add_argument("--rounds", type=int, help="instead of the recipe's")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    photos, real = [], []
    for path in sorted(arguments.files):
        photo = Image.open(path).convert("RGB")
        if tiles := list(tiles_of(path.read_bytes(), 1) if path.suffix != ".png" else ()):
            real.append(tiles)
            photo.thumbnail((SHRUNK_SIDE, SHRUNK_SIDE))
        photos.append(photo)
    tables = [[component.quantisation for component in tiles[0][:2]] for tiles in real]
    shares = np.sqrt([len(tiles) for tiles in real])
    random = np.random.default_rng(arguments.seed)

    def draw_tiles() -> list:
        if real and random.random() < REAL_SHARE:
            tiles = real[random.choice(len(real), p=shares / shares.sum())]
            return [tiles[random.integers(len(tiles))]]
        return varied_tiles(photos[random.integers(len(photos))], tables, random)

    *shapes, rounds, rate = RECIPES[arguments.network]
    rounds, trainer = arguments.rounds or rounds, Trainer.from_scratch(shapes, random)
    for index in track(range(rounds), "training"):
        tiles = []
        while sum(map(count_blocks, tiles)) < ROUND_BLOCKS:
            tiles += draw_tiles()
        span = index / rounds, (index + 1) / rounds
        trainer.learn(tiles, rate, span, random, thread_count(None))
    model = trainer.model()
    model.save(path := arguments.output / f"{model.id}.imgm")
    print(path)


if __name__ == "__main__":
    main()
