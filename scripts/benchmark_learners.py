"""Time each learner beside its peers, in one run, on mean-removed 8×8 grey blocks."""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import faiss
import imageio.v3 as imageio
import numpy as np
import torch
from minisom import MiniSom
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import pairwise_distances_chunked

from imgcomp import learn
from imgcomp.learn.backpropagation import BATCH, HIDDEN_UNITS

BLOCKS = 262_144
LATTICE = 16, 16


def timed(call: Callable[[], Any], repeats: int = 3) -> tuple[Any, float]:
    """The result and the best time, which leaves compiling out."""
    times = []
    for _ in range(repeats):
        time.sleep(0.3)  # lets the thread pools of the last library stop spinning
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return result, min(times)


def read_grey(folder: Path) -> list[np.ndarray]:
    return [imageio.imread(path, mode="L") for path in sorted(folder.glob("*.png"))]


def cut(images: list[np.ndarray]) -> np.ndarray:
    """uint8 blocks, moved eight samples at a time."""
    crops = (image[: len(image) // 8 * 8, : image.shape[1] // 8 * 8] for image in images)
    runs = (np.ascontiguousarray(crop).view(np.uint64) for crop in crops)
    tiles = (run.reshape(len(run) // 8, 8, -1).swapaxes(1, 2).reshape(-1, 8) for run in runs)
    return np.concatenate(list(tiles)).view(np.uint8)


def without_means(blocks: np.ndarray) -> np.ndarray:
    values = blocks.astype(np.float32)
    values -= values.mean(axis=1, keepdims=True)
    return values


def mean_psnr(images: list[np.ndarray], reconstruct: Callable[[np.ndarray], np.ndarray]) -> float:
    errors = [np.mean((reconstruct(x := without_means(cut([image]))) - x) ** 2) for image in images]
    return float(np.mean(10 * np.log10(255**2 / np.array(errors))))


def two_nearest(x: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices of each row's two nearest centres, and its distance to the nearest."""

    def reduce(distances: np.ndarray, _: int) -> tuple[np.ndarray, np.ndarray]:
        return distances.argpartition(1, axis=1)[:, :2].copy(), distances.min(axis=1)

    chunks = pairwise_distances_chunked(x, centres, reduce_func=reduce, working_memory=64)
    indices, distances = (np.concatenate(parts) for parts in zip(*chunks, strict=True))
    return indices, distances


def compare_pca(images: list[np.ndarray]) -> Iterator[str]:
    ours, seconds = timed(lambda: learn.pca(cut(images), 8, remove_row_means=True), 5)
    theirs, peer = timed(lambda: PCA(8).fit(without_means(cut(images))).components_, 5)
    yield (
        f"PCA of {len(cut(images)):,} blocks from uint8 images: {seconds * 1000:.0f} ms, "
        f"{peer / seconds:.1f}× scikit-learn ({peer * 1000:.0f} ms); "
        f"least cosine {abs((ours * theirs).sum(axis=1)).min():.4f}"
    )


def compare_gha(x: np.ndarray, tests: list[np.ndarray]) -> Iterator[str]:
    weights, seconds = timed(lambda: learn.gha(x, 8))
    values, vectors = np.linalg.eigh(np.cov(x.T))
    values, axes = values[::-1], vectors.T[::-1][:8]
    apart = np.concatenate([[True], values[:8] / values[1:9] >= 1.1])
    cosines = abs((weights * axes).sum(axis=1))
    gap = mean_psnr(tests, lambda x: x @ weights.T @ weights) - mean_psnr(
        tests, lambda x: x @ axes.T @ axes
    )
    yield (
        f"GHA, 8 components: {seconds:.2f} s, {gap:+.4f} dB against PCA; least cosine "
        f"{cosines[apart[:-1] & apart[1:]].min(initial=1):.4f} where eigenvalues are 10% apart, "
        f"{cosines.min():.4f} of all"
    )


def compare_kmeans(x: np.ndarray) -> Iterator[str]:
    def with_faiss() -> np.ndarray:
        clustering = faiss.Kmeans(64, 256, niter=20, max_points_per_centroid=len(x))
        clustering.train(x)
        return clustering.centroids

    def with_scikit_learn() -> np.ndarray:
        return KMeans(256, n_init=1, max_iter=20, tol=0, random_state=0).fit(x).cluster_centers_

    centres, seconds = timed(lambda: learn.kmeans(x, 256))
    error = np.mean(two_nearest(x, centres)[1] ** 2)
    for name, call in (("faiss", with_faiss), ("scikit-learn", with_scikit_learn)):
        theirs, peer = timed(call, 2)
        yield (
            f"k-means, 256 centres: {seconds:.2f} s, {peer / seconds:.1f}× {name} ({peer:.1f} s); "
            f"error {error / np.mean(two_nearest(x, theirs)[1] ** 2) - 1:+.2%}"
        )


def compare_som(x: np.ndarray) -> Iterator[str]:
    def with_minisom() -> np.ndarray:
        """One epoch from the same start and the same σ of 4, which shrinks to 1."""
        som = MiniSom(
            *LATTICE,
            64,
            sigma=4,
            learning_rate=0.5,
            decay_function="linear_decay_to_zero",
            sigma_decay_function="linear_decay_to_one",
            random_seed=0,
        )
        som.pca_weights_init(x[:8192])
        som.train(x, len(x), random_order=True)
        return som.get_weights().reshape(-1, 64)

    def errors(weights: np.ndarray) -> str:
        nearest, distances = two_nearest(x, weights)
        gaps = abs(np.diff(np.unravel_index(nearest, LATTICE))).max(axis=0)
        return (
            f"quantisation error {distances.mean():.2f}, topographic error {np.mean(gaps > 1):.3f}"
        )

    weights, seconds = timed(lambda: learn.som(x, LATTICE))
    theirs, peer = timed(with_minisom, 1)
    yield f"SOM, 16×16: {seconds:.2f} s, {peer / seconds:.0f}× MiniSom; {errors(weights)}"
    yield f"    MiniSom: {peer:.1f} s; {errors(theirs)}"


def compare_autoencoder(x: np.ndarray, tests: list[np.ndarray]) -> Iterator[str]:
    def with_pytorch() -> None:
        sizes = [
            (a, b)
            for i, o in ((64, 8), (8, 64))
            for a, b in ((i, o), (i, HIDDEN_UNITS), (HIDDEN_UNITS, o))
        ]
        weights = [(torch.randn(size) * 0.05).requires_grad_() for size in sizes]
        optimiser, data = torch.optim.Adam(weights, 1e-3, fused=True), torch.from_numpy(x / x.std())
        for rows in torch.randperm(len(x)).split(BATCH):
            values = batch = data[rows]
            for linear, inner, outer in (weights[:3], weights[3:]):
                values = torch.addmm(values @ linear, torch.relu(values @ inner), outer)
            optimiser.zero_grad()
            torch.nn.functional.mse_loss(values, batch).backward()
            optimiser.step()

    seconds = timed(lambda: learn.autoencoder(x, 8, epochs=4), 2)[1] / 4
    peer, cores = np.inf, torch.get_num_threads()
    for threads in (1, cores):
        torch.set_num_threads(threads)
        peer = min(peer, timed(with_pytorch, 2)[1])
    axes, network = learn.pca(x, 8), learn.autoencoder(x, 8)
    gain = mean_psnr(tests, network.reconstruct) - mean_psnr(tests, lambda x: x @ axes.T @ axes)
    yield (
        f"autoencoder, 8 latents: {len(x) / seconds:,.0f} samples/s, {peer / seconds:.1f}× PyTorch "
        f"({len(x) / peer:,.0f}/s); {gain:+.2f} dB against PCA"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("training", type=Path, help="a folder of PNG files to learn from")
    parser.add_argument("test", type=Path, help="a folder of PNG files to measure PSNR on")
    parser.add_argument("--only", choices=("pca", "gha", "kmeans", "som", "autoencoder"))
    arguments = parser.parse_args()
    images, tests = read_grey(arguments.training), read_grey(arguments.test)
    x = without_means(np.random.default_rng(0).permutation(cut(images))[:BLOCKS])
    enough = np.searchsorted(np.cumsum([image.size // 64 for image in images]), BLOCKS) + 1
    comparisons = {
        "pca": compare_pca(images[:enough]),
        "gha": compare_gha(x, tests),
        "kmeans": compare_kmeans(x),
        "som": compare_som(x),
        "autoencoder": compare_autoencoder(x, tests),
    }
    for name, lines in comparisons.items():
        for line in lines if arguments.only in (None, name) else ():
            print(line, flush=True)


if __name__ == "__main__":
    main()
