"""A block method's model: what its learner finds, plus an entropy model fitted to that."""

from collections.abc import Iterable

import numpy as np

from imgcomp.formats.model import Model
from imgcomp.learn.points import Progress, generator, part_of
from imgcomp.model_kinds import kind_trained_by
from imgcomp.options import DEFAULT_BLOCK_SIZE, TrainOptions
from imgcomp.primitives.picture import Picture
from imgcomp.training.block.basis import learn_basis
from imgcomp.training.block.codebook import learn_codebook
from imgcomp.training.block.entropy import fit_entropy_model
from imgcomp.training.block.network import learn_network
from imgcomp.training.block.run import TrainingRun
from imgcomp.training.sample import sample_tiles

_TILE_SIDE = 128
_SAMPLE_BYTES = 96 << 20
_LEARNERS = {"basis": learn_basis, "codebook": learn_codebook, "network": learn_network}


def train_block_model(
    pages: Iterable[np.ndarray],
    options: TrainOptions,
    threads: int,
    progress: Progress,
    with_curve: bool,
) -> tuple[Model, list[Picture]]:
    """A `Trainer`. The learners' curves cost nothing, so they are always noted."""
    size, random = int(options.block_size or DEFAULT_BLOCK_SIZE), generator(options.seed)
    sample = sample_tiles(pages, max(_TILE_SIDE // size, 8) * size, _SAMPLE_BYTES, random)
    notes = sample.notes() | {"seed": int(options.seed)}
    run = TrainingRun(
        [tile.picture for tile in sample.tiles], size, options, random, threads, notes
    )
    kind = kind_trained_by(options.method)
    learn = _LEARNERS[kind]
    arrays = {"block_size": np.array(size, np.int32), **learn(run, part_of(progress, 0, 0.7))}
    arrays |= fit_entropy_model(run, kind, arrays, part_of(progress, 0.7, 1))
    return Model(options.method, kind, arrays, run.notes), []
