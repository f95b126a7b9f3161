"""Check the GPU's kernels, and time them beside PyTorch and beside our own path on two cores.

Every time starts from rows on the host and ends with the result there. Exits with 1 if a check
fails; a missed speed target is only reported.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import benchmark_torch as peers
import imageio.v3 as imageio
import numpy as np
import torch

import imgcomp
from imgcomp import learn
from imgcomp.devices import check_device

ROOT = Path(__file__).parents[1]
CORES = 2
AGREEMENT_DB = 0.05
TARGETS = {"PyTorch": 2, "two cores": 20}
Line = tuple[str, bool]  # and whether its check passed


class Sizes(NamedTuple):
    blocks: int = 1 << 24
    side: int = 8
    components: int = 8
    lattice: tuple[int, int] = (16, 16)
    image_side: int = 4096
    thumbnails: int = 2000
    repeats: int = 2


def timed(call: Callable[[], Any], repeats: int = 1) -> tuple[Any, float]:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return result, min(times)


def draw_blocks(images: list[np.ndarray], count: int, side: int, seed: int) -> np.ndarray:
    """int16 blocks without their means, from up to two million places in the images."""
    random, pool = np.random.default_rng(seed), []
    for image in images:
        windows = np.lib.stride_tricks.sliding_window_view(image, (side, side))
        places = random.integers(
            windows.shape[:2], size=(min(count, 1 << 21) // len(images) + 1, 2)
        )
        pool.append(windows[tuple(places.T)].reshape(-1, side * side))
    blocks = np.concatenate(pool).astype(np.int16) * 16
    blocks -= np.rint(blocks.mean(axis=1, keepdims=True)).astype(np.int16)
    return blocks[random.integers(len(blocks), size=count)]


def psnr(name: str, learned: Any, x: np.ndarray) -> float:
    if name == "autoencoder":
        rebuilt = learned.reconstruct(x)
    elif name in ("pca", "gha"):
        rebuilt = x @ learned.T @ learned
    else:
        rebuilt = learned[((learned**2).sum(axis=1) - 2 * x @ learned.T).argmin(axis=1)]
    return float(10 * np.log10((255 * 16) ** 2 / np.mean((rebuilt - x) ** 2)))


def compare_learners(images: list[np.ndarray], sizes: Sizes) -> Iterator[Line]:
    """k-means makes its three passes over the blocks, and each of the others one."""
    x = draw_blocks(images, sizes.blocks, sizes.side, 0)
    test = draw_blocks(images, min(16 * len(x), 1 << 17), sizes.side, 1).astype(np.float64)
    for name, size, options in (
        ("pca", sizes.components, {}),
        ("gha", sizes.components, {"epochs": 1}),
        ("kmeans", sizes.lattice[0] * sizes.lattice[1], {}),
        ("som", sizes.lattice, {"epochs": 1}),
        ("autoencoder", sizes.components, {"epochs": 1}),
    ):
        ours = partial(getattr(learn, name), **options)
        runs = {
            "GPU": partial(ours, device="cuda"),
            "PyTorch": getattr(peers, name),
            "two cores": partial(ours, device="cpu", threads=CORES),
        }
        seconds, scores = {}, {}
        for who, run in runs.items():
            if sizes.repeats > 1:
                run(x[: 1 << 16], size)  # leaves compiling and loading out
            is_quick = who == "GPU" or name == "pca" or (who, name) == ("PyTorch", "kmeans")
            learned, seconds[who] = timed(partial(run, x, size), sizes.repeats if is_quick else 1)
            scores[who] = psnr(name, learned, test)
            torch.cuda.empty_cache()
        text = f"{name}, {len(x):,} blocks: {seconds['GPU']:.3f} s, {scores['GPU']:.3f} dB"
        for who, target in TARGETS.items():
            gain = seconds[who] / seconds["GPU"]
            text += (
                f"\n    {gain:.1f}× {who} ({seconds[who]:.3f} s, {scores[who]:.3f} dB); "
                f"{'meets' if gain >= target else 'misses'} {target}×"
            )
        yield text, abs(scores["GPU"] - scores["two cores"]) <= AGREEMENT_DB


def compare_encoding(
    images: list[np.ndarray], models: dict[str, imgcomp.Model], sizes: Sizes
) -> Iterator[Line]:
    side = sizes.image_side
    large = np.pad(images[0], ((0, side), (0, side)), "symmetric")[:side, :side]
    tiles = draw_blocks(images, sizes.thumbnails, min(side, 28), 2) // 32 + 128
    small = tiles.astype(np.uint8).reshape(len(tiles), min(side, 28), -1)

    def encode_all(pictures: Any, model: imgcomp.Model, device: str) -> list[bytes]:
        encode = partial(imgcomp.encode, model=model, device=device, threads=CORES)
        with ThreadPoolExecutor(32 if device == "cuda" else CORES) as pool:
            return list(pool.map(encode, pictures))

    for name, model in models.items():
        for what, pictures in ((f"{side}×{side}", [large]), (f"{len(small)} thumbnails", small)):
            (here, cpu), (there, gpu) = (
                timed(partial(encode_all, pictures, model, device), sizes.repeats)
                for device in ("cpu", "cuda")
            )
            yield f"encode, {name}, {what}: {gpu:.3f} s, {cpu / gpu:.1f}× two cores", here == there


def compare_commands(folder: Path) -> Iterator[Line]:
    """Start-up included, which is what `auto` has to go by."""
    with tempfile.TemporaryDirectory() as output:
        for method in ("pca", "kmeans"):
            command = [sys.executable, "-m", "imgcomp", "train", folder, "--method", method]
            command += ["-o", f"{output}/model.imgm", "--force", "--quiet", "--device"]
            (here, cpu), (there, gpu) = (
                timed(partial(subprocess.run, [*command, device])) for device in ("cpu", "cuda")
            )
            text = f"imgcomp train, {method}: {gpu:.1f} s, against {cpu:.1f} s on all cores"
            yield text, here.returncode == there.returncode == 0


def run_twins() -> Iterator[Line]:
    command = [sys.executable, "-m", "pytest", "-q", "--tb=line", "tests/cuda/twins.py"]
    yield "every kernel against its CPU twin", subprocess.run(command, cwd=ROOT).returncode == 0


def everything(folder: Path, sizes: Sizes) -> Iterator[Line]:
    images = [imageio.imread(path, mode="L") for path in sorted(folder.glob("*.png"))[:250]]
    yield from run_twins()
    yield from compare_learners(images, sizes)
    methods = "pca", "kmeans", "autoencoder"
    models = {name: imgcomp.train(images[:8], method=name, device="cuda") for name in methods}
    yield from compare_encoding(images, models, sizes)
    yield from compare_commands(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, nargs="?", default=ROOT / "sample_images", help="of PNG files"
    )
    parser.add_argument("--device", choices=["cuda"])
    parser.add_argument("--blocks", type=int, default=Sizes().blocks)
    arguments, start, failures = parser.parse_args(), time.perf_counter(), 0
    try:
        check_device("cuda")
    except imgcomp.Error as error:
        sys.exit(str(error))
    if peers.DEVICE != "cuda":
        sys.exit("this PyTorch was built without CUDA")
    if not any(arguments.folder.glob("*.png")):
        sys.exit(f"{arguments.folder} holds no PNG files")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}", flush=True)
    for text, passed in everything(arguments.folder, Sizes(arguments.blocks)):
        print("ok    " if passed else "FAILED", text, flush=True)
        failures += not passed
    print(f"{failures} checks failed, in {time.perf_counter() - start:.0f} s")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
