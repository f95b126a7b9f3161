#!/usr/bin/env python3
"""Train the built-in model on a folder of photographs, and save it under its id.

To make it the default, put the file in imgcomp/models/ and set DEFAULT_ID in
imgcomp/formats/builtin.py. Keep the models of earlier releases there: files name them.
"""

import argparse
from pathlib import Path

import imageio.v3 as imageio
from rich.progress import Progress

from imgcomp.threads import thread_count
from imgcomp.training.mixture.from_scratch import train_from_scratch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of PNG files")
    parser.add_argument("-o", "--output", type=Path, default=Path(), help="folder for the model")
    parser.add_argument("--classes", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=480)
    parser.add_argument("--blocks-per-round", type=int, default=250_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.glob("*.png"))
    with Progress() as bar:
        task = bar.add_task("training", total=1)
        model = train_from_scratch(
            (imageio.imread(path, mode="RGB") for path in paths),
            classes=arguments.classes,
            rounds=arguments.rounds,
            blocks_per_round=arguments.blocks_per_round,
            seed=arguments.seed,
            threads=thread_count(None),
            progress=lambda done: bar.update(task, completed=done),
        )
    path = arguments.output / f"{model.id}.imgm"
    model.save(path)
    print(path)


if __name__ == "__main__":
    main()
