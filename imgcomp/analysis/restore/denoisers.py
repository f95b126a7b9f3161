"""What a model makes of noisy blocks. Blocks have no mean, and all values are in plane units."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from imgcomp.coders.block.codebook import Codebook, codeword_scale_bits
from imgcomp.errors import WrongModelError
from imgcomp.formats.model import Model
from imgcomp.jit.decorators import kernel, subroutine
from imgcomp.learn.backpropagation import Half
from imgcomp.learn.nearest import assign
from imgcomp.learn.products import multiply, multiply_onto, pad_columns
from imgcomp.training.block.network import read_network

_ROWS = 96  # go through the network together, within the cache
_CHANCE_GAIN = 1.3  # times σ²·ln(codewords): about what pure noise gains from a stage


class Denoiser(NamedTuple):
    size: int
    apply: Callable[[np.ndarray, float], np.ndarray]  # padded float32 rows, and their noise


def new_denoiser(model: Model) -> Denoiser:
    if model.kind != "codebook" and not (
        model.kind == "network" and "encoder_gates" in model.arrays
    ):
        raise WrongModelError(
            f"this {model.method} model cannot restore images; train one with "
            "`method='autoencoder'` `variant='denoising'`, or with `method='som'`"
        )
    size = model.number("block_size", 4, 32)
    if model.kind == "codebook":
        words = Codebook(model, size).stages.codewords[:, :, : size * size]
        unit = 2.0 ** codeword_scale_bits(size)
        return Denoiser(size, partial(_match, [pad_columns(stage * unit) for stage in words]))
    network = read_network(model)
    return Denoiser(size, partial(_rebuild, _padded(network.encoder), _padded(network.decoder)))


def _match(stages: list[np.ndarray], blocks: np.ndarray, noise: float) -> np.ndarray:
    """Add up the nearest codewords for as long as they explain more than noise would."""
    result, rows = np.zeros_like(blocks), np.arange(len(blocks))
    energies = np.einsum("ij,ij->i", blocks, blocks)
    for words in stages:
        found = assign(blocks, words, 1)
        pays = energies - found.errors > _CHANCE_GAIN * np.log(len(words)) * noise**2
        if not pays.any():
            break
        rows, chosen, energies = rows[pays], words[found.labels[pays]], found.errors[pays]
        result[rows] += chosen
        blocks = blocks[pays] - chosen
    return result


def _padded(half: Half) -> Half:
    linear, inner = (pad_columns(pad_columns(matrix.T).T) for matrix in half[:2])
    return Half(linear, inner, pad_columns(half.outer), pad_columns(half.gates))


def _rebuild(encoder: Half, decoder: Half, blocks: np.ndarray, noise: float) -> np.ndarray:
    widths = encoder.inner.shape[1], len(decoder.inner), decoder.inner.shape[1]
    room, result = tuple(np.empty((_ROWS, n), np.float32) for n in widths), np.empty_like(blocks)
    _run_network(encoder, decoder, blocks, np.float32(noise), room, result)
    return result


@kernel
def _run_network(
    encoder: Half,
    decoder: Half,
    blocks: np.ndarray,
    noise: float,
    room: tuple[np.ndarray, ...],
    out: np.ndarray,
) -> None:
    """Pass (n, padded samples) float32 `blocks` through both halves into `out`, _ROWS at a time.

    `room` holds the encoder's hidden units, the latents and the decoder's hidden units.
    """
    for start in range(0, len(blocks), _ROWS):
        rows = blocks[start : start + _ROWS]
        latents = room[1][: len(rows)]
        _run_half(encoder, rows, noise, room[0][: len(rows)], latents)
        _run_half(decoder, latents, noise, room[2][: len(rows)], out[start : start + _ROWS])


@subroutine
def _run_half(half: Half, x: np.ndarray, noise: float, hidden: np.ndarray, out: np.ndarray) -> None:
    """`Half.apply`, for padded float32 matrices."""
    multiply(x, half.inner, hidden)
    for row in range(len(hidden)):
        for unit in range(hidden.shape[1]):
            hidden[row, unit] = max(hidden[row, unit] + noise * half.gates[0, unit], np.float32(0))
    multiply(x, half.linear, out)
    multiply_onto(hidden, half.outer, out)
