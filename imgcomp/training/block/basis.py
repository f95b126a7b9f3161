"""`pca` and `gha`: an orthonormal basis of whole blocks, their means left in."""

import numpy as np

from imgcomp import learn
from imgcomp.coders.block.transform import BASIS_BITS
from imgcomp.learn.covariance import axis_variances, covariance
from imgcomp.learn.points import Progress
from imgcomp.training.block.job import Job
from imgcomp.training.block.notes import curve_note, variance_notes

_SAMPLES = 1 << 24


def learn_basis(job: Job, progress: Progress) -> dict[str, np.ndarray]:
    options, blocks = job.options, job.blocks(_SAMPLES, remove_means=False)
    components = options.components or blocks.shape[1]
    if options.method == "pca":
        basis = learn.pca(blocks, components, threads=job.threads, device=job.options.device)
    else:
        curve: list[float] = []
        basis = learn.gha(
            blocks,
            components,
            epochs=options.epochs,
            learning_rate=options.learning_rate,
            **job.learner_options(),
            progress=progress,
            curve=curve,
        )
        job.notes.update(curve_note("mean squared error", curve))
    scatter = covariance(job.placed(blocks), job.threads)
    job.notes.update(variance_notes(axis_variances(basis, scatter), scatter.trace(), components))
    # Entropy coding takes the mean out first, which moves the first component to the back.
    without_mean = basis - basis.mean(axis=1, keepdims=True)
    variances = axis_variances(without_mean, scatter)
    return {
        "basis": np.rint(basis * (1 << BASIS_BITS)).astype(np.int16),
        "scan_order": np.argsort(-variances, kind="stable").astype(np.int16),
    }
