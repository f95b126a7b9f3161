#!/usr/bin/env python3
"""Train a built-in mixture on a folder of photographs, and save it under its id.

`first` starts from nothing. The other sizes start from the first model that shipped, and save a
model after each stage of their recipes. To use the last, put the file in imgcomp/models/ and its id
in MIXTURES, in imgcomp/formats/builtin.py. Keep the models of earlier releases there: files name
them.
"""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
from rich.progress import Progress as Bar

from imgcomp.formats.builtin import FIRST_MIXTURE, builtin_model
from imgcomp.formats.model import Model, load_model
from imgcomp.learn.points import Progress, generator
from imgcomp.threads import thread_count
from imgcomp.training.mixture.from_scratch import SAMPLE_BYTES, TILE_SIDE, train_from_scratch
from imgcomp.training.mixture.ladder import RECIPES, train_stage
from imgcomp.training.sample import sample_tiles

FIRST = {"classes": 128, "rounds": 480, "blocks_per_round": 250_000}


def models(
    pages: Iterable[np.ndarray], arguments: argparse.Namespace, progress: Progress
) -> Iterator[Model]:
    seed, threads = arguments.seed, thread_count(arguments.threads)
    if arguments.size == "first":
        yield train_from_scratch(pages, **FIRST, seed=seed, threads=threads, progress=progress)
        return
    sample = sample_tiles(pages, TILE_SIDE, SAMPLE_BYTES, generator(seed))
    pictures = [tile.picture for tile in sample.tiles]
    model = load_model(arguments.resume) if arguments.resume else builtin_model(FIRST_MIXTURE)
    done = model.notes.get("stages", 0)
    for number, stage in enumerate(RECIPES[arguments.size][done:], done + 1):
        model = train_stage(model, stage, pictures, generator(seed + number), threads, progress)
        notes = {**sample.notes(), "seed": seed, "stages": number}
        yield Model(model.method, model.kind, model.arrays, notes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", choices=["first", *RECIPES])
    parser.add_argument("folder", type=Path, help="of PNG files")
    parser.add_argument("-o", "--output", type=Path, default=Path(), help="folder for the models")
    parser.add_argument("--resume", type=Path, metavar="MODEL", help="go on after its stage")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    pages = (imageio.imread(path, mode="RGB") for path in sorted(arguments.folder.glob("*.png")))
    with Bar() as bar:
        task = bar.add_task("training", total=1)
        for model in models(pages, arguments, lambda done: bar.update(task, completed=done)):
            model.save(path := arguments.output / f"{model.id}.imgm")
            print(path)


if __name__ == "__main__":
    main()
