"""Draw the pictures of docs/analysis.md, with the commands that the page shows.

Given the folder of the Kodak photographs, draw the README's plot instead.
"""

import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from imgcomp.analysis.evaluation.plot import curves_svg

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
PEERS = {"avif": "AVIF", "jxl": "JPEG XL", "webp": "WebP", "j2k": "JPEG 2000", "jpeg": "JPEG"}
DECIBELS = np.arange(30, 43, 2)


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


def plot(photos: str) -> bytes:
    """Each codec's geometric mean size, at the PSNRs that it spans on every image."""
    words = "eval", photos, "--sample", "0", "--against", ",".join(PEERS), "--json"
    lines = subprocess.check_output([sys.executable, "-m", "imgcomp", *words]).splitlines()
    sizes: dict[str, list[np.ndarray]] = {name: [] for name in ("imgcomp", *PEERS.values())}
    for record in map(json.loads, lines):
        points = sorted((point["psnr"], point["bpp"]) for point in record["curve"] if point["psnr"])
        psnrs, rates = np.transpose(points)
        found = np.interp(DECIBELS, psnrs, np.log(rates), left=np.nan, right=np.nan)
        sizes[PEERS.get(record["name"], "imgcomp")].append(found)
    means = {name: np.exp(np.mean(found, axis=0)) for name, found in sizes.items()}
    curves = {
        name: [pair for pair in zip(rates, DECIBELS, strict=True) if pair[0] > 0]
        for name, rates in means.items()
    }
    return curves_svg(curves, PEERS.values())


def main() -> None:
    folder = ROOT / "docs/pictures"
    if len(sys.argv) > 1:
        (folder / "kodak.svg").write_bytes(plot(sys.argv[1]))
        return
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
