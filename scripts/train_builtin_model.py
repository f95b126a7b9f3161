#!/usr/bin/env python3
"""Train a built-in mixture on a folder of photographs, and save it under its id.

`first` starts from nothing. The other sizes start from the first model that shipped. To use the
result, put the file in imgcomp/models/ and its id in MIXTURES, in imgcomp/formats/builtin.py. Keep
the models of earlier releases there: files name them.
"""

import argparse
from pathlib import Path

import imageio.v3 as imageio
from rich.progress import Progress

from imgcomp.threads import thread_count
from imgcomp.training.mixture.from_scratch import train_from_scratch
from imgcomp.training.mixture.ladder import RUNGS, train_rung

FIRST = {"classes": 128, "rounds": 480, "blocks_per_round": 250_000}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", choices=["first", *RUNGS])
    parser.add_argument("folder", type=Path, help="of PNG files")
    parser.add_argument("-o", "--output", type=Path, default=Path(), help="folder for the model")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    pages = (imageio.imread(path, mode="RGB") for path in sorted(arguments.folder.glob("*.png")))
    seed, threads = arguments.seed, thread_count(None)
    with Progress() as bar:
        task = bar.add_task("training", total=1)

        def progress(done: float) -> None:
            bar.update(task, completed=done)

        if arguments.size == "first":
            model = train_from_scratch(
                pages, **FIRST, seed=seed, threads=threads, progress=progress
            )
        else:
            model = train_rung(pages, RUNGS[arguments.size], seed, threads, progress)
    path = arguments.output / f"{model.id}.imgm"
    model.save(path)
    print(path)


if __name__ == "__main__":
    main()
