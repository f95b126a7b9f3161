"""`autoencoder`: a network for blocks without their mean, brought to fixed point."""

import numpy as np

from imgcomp import learn
from imgcomp.coders.block.coder import BlockCoder
from imgcomp.coders.block.transform import scale_bits
from imgcomp.errors import OptionError
from imgcomp.formats.model import Model
from imgcomp.learn.backpropagation import Autoencoder, Half
from imgcomp.learn.points import Progress, generator
from imgcomp.primitives.fixed_point import MAX_SHIFT, WIDTH, fixed_point
from imgcomp.training.block.notes import PLANE_UNITS_PER_LEVEL, curve_note, variance_notes
from imgcomp.training.block.run import TrainingRun

_SAMPLES = 1 << 24
_DEFAULT_LATENT_SHARE = 0.75  # of a block's samples; with fewer, sharp photographs miss 38 dB
_WEIGHT_BITS = 12
_OBJECTIVES: dict[str | None, str] = {
    "denoising": "weighted squared error after denoising",
    "contractive": "mean squared error plus Jacobian penalty",
    "variational": "negative ELBO, scaled to a squared error",
}


def learn_network(run: TrainingRun, progress: Progress) -> dict[str, np.ndarray]:
    options, blocks = run.options, run.blocks(_SAMPLES, remove_means=True)
    curve: list[float] = []
    encoder, decoder, prior = learn.autoencoder(
        blocks,
        options.components or round(_DEFAULT_LATENT_SHARE * run.size**2),
        variant=options.variant,
        epochs=options.epochs,
        learning_rate=options.learning_rate,
        **run.learner_options(),
        progress=progress,
        curve=curve,
    )
    sample = blocks[:: len(blocks) // 16384 + 1]
    variances = encoder.apply(sample).var(axis=0)
    run.notes.update(variance_notes(variances, sample.var(axis=0).sum(), options.components))
    run.notes.update(curve_note(_OBJECTIVES.get(options.variant, "mean squared error"), curve))
    if options.variant is not None:
        run.notes["variant"] = options.variant
    unit = 2.0 ** scale_bits(run.size)
    matrices = _as_stored("encoder", encoder, 1, unit, unit)
    matrices |= _as_stored("decoder", decoder, unit, unit, 1)
    if options.variant != "denoising":
        del matrices["encoder_gates"], matrices["decoder_gates"]
    if prior is not None:
        matrices["prior"] = prior / unit
    arrays = {"latents": np.array(len(variances), np.int32)}
    for name, matrix in matrices.items():
        arrays[name], shift = fixed_point(matrix, _WEIGHT_BITS)
        arrays[f"{name}_shift"] = np.array(shift, np.int32)
    return arrays


def read_network(model: Model) -> Autoencoder:
    """A network model in floats. It takes blocks without their mean, and noise, in plane units."""
    size = BlockCoder(model).decoder.size  # which checks the shapes
    latents = model.number("latents", 1, size * size)

    def matrix(name: str, *shape: int | None) -> np.ndarray:
        shift = model.number(f"{name}_shift", 0, MAX_SHIFT)
        return model.array(name, np.int16, *shape) / 2**shift

    def half(name: str) -> Half:
        inner, output = (matrix(f"{name}_{part}", None, None) for part in ("hidden", "output"))
        units, gates = inner.shape[1], f"{name}_gates"
        weights = matrix(gates, 1, units) if gates in model.arrays else np.zeros((1, units))
        return Half(output[units:], inner, output[:units], weights)

    prior = matrix("prior", latents, latents) if "prior" in model.arrays else None
    return Autoencoder(half("encoder"), half("decoder"), prior)


def sample_blocks(model: Model, count: int, seed: int) -> np.ndarray:
    """(count, size, size) blocks decoded from a variational prior, in 8-bit levels about zero."""
    if model.kind != "network" or (network := read_network(model)).prior is None:
        raise OptionError("only a model trained with `variant='variational'` can be sampled")
    latents = generator(seed).standard_normal((count, len(network.prior))) @ network.prior
    size = int(model.arrays["block_size"])
    return network.decoder.apply(latents).reshape(count, size, size) / PLANE_UNITS_PER_LEVEL


def _as_stored(
    name: str, half: Half, input_unit: float, hidden_unit: float, output_unit: float
) -> dict[str, np.ndarray]:
    idle = 0 if len(half.outer) else WIDTH  # the format has no network without units
    inner, gates = (np.pad(part, ((0, 0), (0, idle))) for part in (half.inner, half.gates))
    outer = np.pad(half.outer, ((0, idle), (0, 0)))
    # With weights of length 1, a hidden unit is as bounded as a coefficient is.
    lengths = np.linalg.norm(inner, axis=0) + 1e-9
    output = np.vstack([outer * lengths[:, None] * hidden_unit, half.linear * input_unit])
    return {
        f"{name}_hidden": inner / lengths * input_unit / hidden_unit,
        f"{name}_gates": gates / lengths / hidden_unit,
        f"{name}_output": output / output_unit,
    }
