"""`kmeans` and `som`: a codebook for each stage, learned on what the earlier stages left."""

import math

import numpy as np

from imgcomp import learn
from imgcomp.coders.block.codebook import codeword_scale_bits
from imgcomp.learn.points import Progress, part_of
from imgcomp.learn.products import pad_columns
from imgcomp.options import AUTO
from imgcomp.primitives.tokens import table_from_counts
from imgcomp.training.block.elbow import SAMPLE_VALUES, choose_size
from imgcomp.training.block.notes import PLANE_UNITS_PER_LEVEL, curve_note
from imgcomp.training.block.run import TrainingRun

DEFAULT_SIZE = 256
_SAMPLES = 1 << 24
_POINTS_PER_CODEWORD = 256
_MOST_STAGES = 32
_MOST_WEIGHTS = 1 << 22
_BLOCKS_PER_CODEWORD = 4  # with fewer, over all stages, a model only memorises its images
_GOOD_ENOUGH = (3 * PLANE_UNITS_PER_LEVEL) ** 2  # a sample's squared error that ends a block
_SOM_WIDTH = 0.4


def learn_codebook(run: TrainingRun, progress: Progress) -> dict[str, np.ndarray]:
    area, unit = run.size**2, 1 << codeword_scale_bits(run.size)
    residuals = pad_columns(run.blocks(_SAMPLES, remove_means=True)) / np.float32(unit)
    energies = np.einsum("ij,ij->i", residuals, residuals)
    if run.options.codebook_size == AUTO:
        sample = residuals[run.random.permutation(len(residuals))[: SAMPLE_VALUES // area]]
        count = choose_size(run, sample, unit, part_of(progress, 0, 0.3))
        progress = part_of(progress, 0.3, 1)
    else:
        count = int(run.options.codebook_size or DEFAULT_SIZE)
    affordable = min(
        len(residuals) // (_BLOCKS_PER_CODEWORD * count), _MOST_WEIGHTS // (count * area)
    )
    stages = min(max(affordable, 1), _MOST_STAGES)
    spread = np.mean([picture.spread**2 for picture in run.pictures])
    enough = min(_GOOD_ENOUGH * spread * area / unit**2, np.median(energies))
    codewords, uses = [], []
    curve: list[float] = []
    for stage in range(stages):
        # Faint blocks are many and stop early; leave the codewords to those that go on.
        floor = min(enough, np.quantile(energies, max(1 - 16 * count / len(energies), 0)))
        going_on = energies >= floor
        residuals, energies = residuals[going_on], energies[going_on]
        sample = residuals[_favour_faint(energies, _POINTS_PER_CODEWORD * count, run.random)]
        words = np.rint(_learn_stage(run, sample[:, :area], count, None if stage else curve))
        padded = pad_columns(words)
        assignment = run.assign(residuals, padded)
        residuals -= padded[assignment.labels]
        energies = assignment.errors
        codewords.append(words)
        uses.append(assignment.counts() + 1)
        progress((stage + 1) / stages)
    run.notes.update(curve_note("mean squared error of the first stage", curve, unit))
    run.notes["hits"] = (uses[0] - 1).tolist()
    if run.options.method == "som":
        run.notes["lattice"] = list(lattice_shape(count))
    return {
        "codewords": np.array(codewords).astype(np.int16),
        "codeword_odds": table_from_counts(np.array(uses)),
    }


def lattice_shape(count: int) -> tuple[int, int]:
    """The squarest lattice with `count` units."""
    rows = max(side for side in range(1, math.isqrt(count) + 1) if count % side == 0)
    return rows, count // rows


def _favour_faint(energies: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Rows for the learner. Drawn evenly, a few hard edges would take most of the codewords."""
    keys = random.exponential(size=len(energies)) * np.sqrt(energies + np.median(energies) + 1)
    return np.argsort(keys)[:count]


def _learn_stage(
    run: TrainingRun, sample: np.ndarray, count: int, curve: list[float] | None
) -> np.ndarray:
    options = run.options
    if options.method == "kmeans":
        return learn.kmeans(
            sample,
            count,
            epochs=options.epochs,
            **run.learner_options(),
            curve=curve,
        )
    return learn.som(
        sample,
        lattice_shape(count),
        epochs=options.epochs,
        learning_rate=options.learning_rate,
        final_width=_SOM_WIDTH,
        **run.learner_options(),
        curve=curve,
    )
