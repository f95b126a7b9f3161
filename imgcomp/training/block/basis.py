"""`pca` and `gha`: an orthonormal basis of whole blocks, their means left in."""

import numpy as np

from imgcomp import learn
from imgcomp.coders.block.transform import BASIS_BITS
from imgcomp.learn.covariance import axis_variances, covariance
from imgcomp.learn.points import Progress
from imgcomp.training.block.notes import curve_note, variance_notes
from imgcomp.training.block.run import TrainingRun

_SAMPLES = 1 << 24


def learn_basis(run: TrainingRun, progress: Progress) -> dict[str, np.ndarray]:
    options, blocks = run.options, run.blocks(_SAMPLES, remove_means=False)
    components = options.components or blocks.shape[1]
    if options.method == "pca":
        basis = learn.pca(blocks, components, threads=run.threads, device=run.options.device)
    else:
        curve: list[float] = []
        basis = learn.gha(
            blocks,
            components,
            epochs=options.epochs,
            learning_rate=options.learning_rate,
            **run.learner_options(),
            progress=progress,
            curve=curve,
        )
        run.notes.update(curve_note("mean squared error", curve))
    scatter = covariance(run.placed(blocks), run.threads)
    run.notes.update(variance_notes(axis_variances(basis, scatter), scatter.trace(), components))
    # Entropy coding takes the mean out first, which moves the first component to the back.
    without_mean = basis - basis.mean(axis=1, keepdims=True)
    variances = axis_variances(without_mean, scatter)
    return {
        "basis": np.rint(basis * (1 << BASIS_BITS)).astype(np.int16),
        "scan_order": np.argsort(-variances, kind="stable").astype(np.int16),
    }
