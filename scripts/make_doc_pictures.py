"""Draw the pictures of docs/analysis.md, with the commands that the page shows."""

import contextlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

ROOT = Path(__file__).resolve().parents[1]
COMMANDS = """
train sample_images/camera.png --method gha --components 8 -o gha.imgm
inspect gha.imgm --image sample_images/camera.png --fixed-rate --ratio 11 -o gha.png
train digits --method pca --block-size 32 --components 64 -o digits.imgm
inspect digits.imgm --image digits/0013.png --fixed-rate -o digits.png
map digits tiles --exclude ???[1-9].png -o map.png
"""
WIDTH = 990
TILE = 128


def write_images() -> None:
    shutil.copytree(ROOT / "sample_images", "sample_images")
    Path("digits").mkdir()
    for index, digit in enumerate(load_digits().images):
        small = Image.fromarray(np.rint(digit * 255 / 16).astype(np.uint8))
        small.resize((32, 32), Image.Resampling.BICUBIC).save(f"digits/{index:04}.png")
    Path("tiles").mkdir()
    for name in "chelsea", "coffee", "grass":
        photo = Image.open(f"sample_images/{name}.png")
        for y in range(0, photo.height - TILE + 1, TILE // 2 + 16):
            for x in range(0, photo.width - TILE + 1, TILE // 2 + 16):
                photo.crop((x, y, x + TILE, y + TILE)).save(f"tiles/{name}-{y}-{x}.png")


def main() -> None:
    folder = ROOT / "docs/pictures"
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write_images()
        for command in COMMANDS.strip().splitlines():
            subprocess.run([sys.executable, "-m", "imgcomp", *command.split()], check=True)
        for path in Path().glob("*.png"):
            picture = Image.open(path).convert("RGB")
            picture.thumbnail((WIDTH, 2 * WIDTH), Image.Resampling.LANCZOS)
            picture.quantize(256).save(folder / path.name, optimize=True)


if __name__ == "__main__":
    main()
