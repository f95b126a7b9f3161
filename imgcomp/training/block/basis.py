"""`pca` and `gha`: an orthonormal basis of whole blocks, whose first component is their mean."""

import numpy as np

from imgcomp import learn
from imgcomp.coders.block.transform import BASIS_BITS
from imgcomp.learn.covariance import covariance
from imgcomp.learn.points import Progress
from imgcomp.training.block.job import Job

_SAMPLES = 1 << 24


def learn_basis(job: Job, progress: Progress) -> dict[str, np.ndarray]:
    options, blocks = job.options, job.blocks(_SAMPLES, remove_means=False)
    components = options.components or blocks.shape[1]
    if options.method == "pca":
        basis = learn.pca(blocks, components, threads=job.threads)
    else:
        basis = learn.gha(
            blocks,
            components,
            epochs=options.epochs,
            learning_rate=options.learning_rate,
            seed=job.seed(),
            threads=job.threads,
            progress=progress,
        )
    # Entropy coding takes the mean out first, which moves the first component to the back.
    without_mean = basis - basis.mean(axis=1, keepdims=True)
    variances = ((without_mean @ covariance(blocks, job.threads)) * without_mean).sum(axis=1)
    return {
        "basis": np.rint(basis * (1 << BASIS_BITS)).astype(np.int16),
        "scan_order": np.argsort(-variances, kind="stable").astype(np.int16),
    }
