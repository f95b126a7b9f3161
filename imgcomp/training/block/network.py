"""`autoencoder`: a network for blocks without their mean, brought to fixed point."""

import numpy as np

from imgcomp import learn
from imgcomp.coders.block.transform import scale_bits
from imgcomp.learn.backpropagation import Half
from imgcomp.learn.points import Progress
from imgcomp.stages.layers import fixed_point
from imgcomp.training.block.job import Job

_SAMPLES = 1 << 24
_DEFAULT_LATENT_SHARE = 0.75  # of a block's samples; with fewer, sharp photographs miss 38 dB
_WEIGHT_BITS = 12


def learn_network(job: Job, progress: Progress) -> dict[str, np.ndarray]:
    options = job.options
    latents = options.components or round(_DEFAULT_LATENT_SHARE * job.size**2)
    encoder, decoder = learn.autoencoder(
        job.blocks(_SAMPLES, remove_means=True),
        latents,
        epochs=options.epochs,
        learning_rate=options.learning_rate,
        seed=job.seed(),
        threads=job.threads,
        progress=progress,
    )
    unit = 2.0 ** scale_bits(job.size)
    return {
        "latents": np.array(latents, np.int32),
        **_in_fixed_point("encoder", encoder, 1, unit, unit),
        **_in_fixed_point("decoder", decoder, unit, unit, 1),
    }


def _in_fixed_point(
    name: str, half: Half, input_unit: float, hidden_unit: float, output_unit: float
) -> dict[str, np.ndarray]:
    # With weights of length 1, a hidden unit is as bounded as a coefficient is.
    lengths = np.linalg.norm(half.inner, axis=0) + 1e-9
    hidden = half.inner / lengths * input_unit / hidden_unit
    output = np.vstack([half.outer * lengths[:, None] * hidden_unit, half.linear * input_unit])
    arrays = {}
    for part, matrix in (("hidden", hidden), ("output", output / output_unit)):
        arrays[f"{name}_{part}"], shift = fixed_point(matrix, _WEIGHT_BITS)
        arrays[f"{name}_{part}_shift"] = np.array(shift, np.int32)
    return arrays
