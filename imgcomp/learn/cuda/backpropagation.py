"""The forward and backward passes of each autoencoder, as a `Program`."""

from functools import partial

import numpy as np

from imgcomp.jit.cuda.runtime import using_gpu
from imgcomp.learn.adam import shaped_like
from imgcomp.learn.backpropagation import BATCH, DAMPING, Descent, Draws, Half, Trainer
from imgcomp.learn.contractive import ContractiveTrainer
from imgcomp.learn.cuda.program import (
    ELEMENTWISE,
    PRODUCT,
    WIDTHS,
    Arena,
    Chain,
    Operation,
    Places,
    Program,
    Stage,
)
from imgcomp.learn.cuda.rows import GpuPoints
from imgcomp.learn.denoising import DenoisingTrainer
from imgcomp.learn.variational import VariationalTrainer

_product, _scaled = partial(Operation, PRODUCT), partial(Operation, ELEMENTWISE)


def descent(trainer: Trainer, points: GpuPoints) -> Descent:
    program = _program(trainer)

    def descend(batches: np.ndarray, rates: np.ndarray, draws: Draws) -> None:
        joined = np.concatenate(draws or [np.zeros((*batches.shape, 1))], 2, dtype=np.float32)
        with using_gpu():
            for steps, piece, rows in points.dealt(batches):
                program.run(piece.values, rows, joined[steps], rates[steps], DAMPING)

    return descend


class _Pass:
    """One half's places in the arena, and its operations."""

    def __init__(self, arena: Arena, weights: Half, inputs: Places, noise: Places | None) -> None:
        self.arena, self.weights, self.inputs, self.noise = arena, weights, inputs, noise
        self.gradients = Half(*(matrix + len(arena.mirrors) for matrix in weights))
        self.outer_transposed = arena.transposed(weights.outer)
        self.hidden, self.hidden_errors = (arena.room(BATCH, len(weights.outer)) for _ in "ab")
        self.outputs, self.errors = (arena.room(BATCH, weights.linear.shape[1]) for _ in "ab")

    def forward(self, out: Places, targets: Places | None = None) -> Chain:
        """`out` gets the outputs, less `targets`."""
        linear, inner, outer, gates = self.weights
        hidden, chain = self.hidden, []
        if self.noise is not None:
            chain.append(_scaled(hidden, self.noise, gates))
        return [
            *chain,
            _product(hidden, self.inputs, inner, base=hidden if chain else None, gate=hidden),
            _product(out, self.inputs, linear, base=targets, keep=-1),
            _product(out, hidden, outer, base=out),
        ]

    def errors_to_hidden(self, base: Places | None = None) -> Chain:
        return [_product(self.hidden_errors, self.errors, self.outer_transposed, base, self.hidden)]

    def errors_to_inputs(self, out: Places) -> Chain:
        return [
            _product(out, self.errors, self.arena.transposed(self.weights.linear)),
            _product(out, self.hidden_errors, self.arena.transposed(self.weights.inner), base=out),
        ]

    def weight_gradients(self) -> Stage:
        linear, inner, outer, gates = self.gradients
        return [
            [_product(linear, self.inputs.T, self.errors)],
            [_product(inner, self.inputs.T, self.hidden_errors)],
            [_product(outer, self.hidden.T, self.errors)],
            [] if self.noise is None else [_product(gates, self.noise.T, self.hidden_errors)],
        ]


def _program(trainer: Trainer) -> Program:
    arena, width = Arena(trainer.adam), trainer.inputs.shape[1]
    matrices = [*trainer.encoder.weights, *trainer.decoder.weights, *trainer.own_weights]
    weights = shaped_like(matrices, np.arange(len(trainer.adam.parameters)))
    points = inputs = targets = arena.room(BATCH, width)
    drawn, noise = arena.room(BATCH, 1), None
    if isinstance(trainer, DenoisingTrainer):
        drawn = arena.room(BATCH, 2 * width + 1)
        inputs, targets, noise = np.split(drawn, [width, 2 * width], axis=1)
    encoder = _Pass(arena, Half(*weights[:4]), inputs, noise)
    decoder = _Pass(arena, Half(*weights[4:8]), encoder.outputs, noise)
    sample: Chain = []
    more_gradients: Stage = []
    back = encoder.errors_to_hidden()
    if isinstance(trainer, VariationalTrainer):
        drawn, decoder.inputs = (arena.room(*encoder.outputs.shape) for _ in "ab")
        sample, back, more_gradients = _posterior(
            encoder, weights[8:], drawn, decoder.inputs, trainer.noise_variance
        )
    passes = [
        *encoder.forward(encoder.outputs),
        *sample,
        *decoder.forward(decoder.errors, targets),
        *decoder.errors_to_hidden(),
        *decoder.errors_to_inputs(encoder.errors),
        *back,
    ]
    stages = [[passes], encoder.weight_gradients() + decoder.weight_gradients() + more_gradients]
    if isinstance(trainer, ContractiveTrainer):
        stages.append([])
        for half in (encoder, decoder):
            marks, overlaps, additions = _penalty(half, trainer.weight)
            passes += marks
            stages[1] += overlaps
            stages[2] += additions
    return Program(arena, stages, points, drawn)


def _posterior(
    encoder: _Pass, own: list[Places], normal: Places, latents: Places, noise_variance: float
) -> tuple[Chain, Chain, Stage]:
    """Drawing the latents, passing their errors back to the hidden units, and the gradients."""
    arena, (weights, biases), errors = encoder.arena, own, encoder.errors
    sharpness, widths, variances, offsets, slopes = (arena.room(*normal.shape) for _ in range(5))
    sample = [
        _product(sharpness, encoder.hidden, weights, base=biases),
        Operation(WIDTHS, widths, sharpness, arena.one),
        _scaled(offsets, widths, normal),
        _scaled(latents, offsets, arena.one, base=encoder.outputs),
    ]
    back = [  # `slopes` is by the widths' logarithms, and `sharpness` turns into its own errors
        _scaled(variances, widths, widths),
        _scaled(slopes, variances, arena.one, arena.one, None, noise_variance, -noise_variance),
        _scaled(slopes, errors, offsets, base=slopes),
        _scaled(sharpness, sharpness, variances),
        _scaled(sharpness, sharpness, slopes, factor=-1),
        _scaled(errors, encoder.outputs, arena.one, base=errors, factor=noise_variance),
        _product(encoder.hidden_errors, sharpness, arena.transposed(weights)),
        *encoder.errors_to_hidden(base=encoder.hidden_errors),
    ]
    gradients = [
        [_product(weights + len(arena.mirrors), encoder.hidden.T, sharpness)],
        [_product(biases + len(arena.mirrors), np.broadcast_to(arena.one, (1, BATCH)), sharpness)],
    ]
    return sample, back, gradients


def _penalty(half: _Pass, weight: float) -> tuple[Chain, Stage, Stage]:
    """What the three stages add for the gradient of the Jacobian's norm."""
    arena, (linear, inner, outer, _), gradients = half.arena, half.weights, half.gradients
    active, scaled, mixed = (arena.room(*like.shape) for like in (half.hidden, inner, outer))
    together, outers, inners = (arena.room(len(outer), len(outer)) for _ in range(3))
    diagonal = together.diagonal()[None]
    marks = [_scaled(active, arena.one, arena.one, gate=half.hidden, factor=weight**0.5)]
    overlaps = [
        _product(together, active.T, active),
        _product(outers, outer, half.outer_transposed),
        _scaled(outers, outers, together),
        _product(inners, inner.T, inner),
        _scaled(inners, inners, together),
    ]
    by_input = [
        _product(scaled, linear, half.outer_transposed),
        _scaled(gradients.inner, scaled, diagonal, base=gradients.inner),
        _product(gradients.inner, inner, outers, base=gradients.inner),
        _scaled(scaled, inner, diagonal),
        _scaled(gradients.linear, linear, arena.one, gradients.linear, factor=weight * BATCH),
        _product(gradients.linear, scaled, outer, base=gradients.linear),
    ]
    by_unit = [
        _product(mixed, inner.T, linear),
        _scaled(gradients.outer, mixed, diagonal.T, base=gradients.outer),
        _product(gradients.outer, inners, outer, base=gradients.outer),
    ]
    return marks, [overlaps], [by_input, by_unit]
