"""Panels that plot what training noted. Notes may be absent, or hold anything at all."""

from collections.abc import Callable
from functools import partial
from textwrap import fill
from typing import Any

import numpy as np

from imgcomp.analysis.drawing import ACCENT, INK, Axes, label
from imgcomp.coders.block.encoder.bit_allocation import bits_by_log_variance
from imgcomp.formats.model import Model

Panel = Callable[[Axes], object]

_PSNR = 40  # for which bits are allocated: about that of the default quality
_DISTORTION = 255**2 / 10 ** (_PSNR / 10)
_LEAST = 1e-3  # on a logarithmic axis
_MOST_POINTS = 5000
_MOST_MARKED = 32


def noted_numbers(notes: Any, *keys: str, length: int | None = None) -> np.ndarray | None:
    """The numbers under these nested keys, if they can be plotted."""
    try:
        for key in keys:
            notes = notes[key]
        values = np.array(notes, float, ndmin=1)
    except (LookupError, TypeError, ValueError, OverflowError):
        return None
    is_shaped = values.ndim == 1 and 0 < len(values) <= _MOST_POINTS
    is_usable = is_shaped and length in (None, len(values)) and (abs(values) < 1e15).all()
    return values if is_usable else None


def chart_panels(model: Model, part: str, bits_spent: list[int] | None) -> list[Panel]:
    """`part` is what the model's blocks are sums of."""
    notes, panels = model.notes, list[Panel]()
    if (variances := noted_numbers(notes, "variances")) is not None:
        total = noted_numbers(notes, "total_variance", length=1)
        panels.append(partial(_spectrum, variances, total if part == "component" else None, part))
    if bits_spent is not None:
        panels.append(partial(_bits, np.array(bits_spent), part, "of luma, as quantised"))
    elif variances is not None:
        bits = bits_by_log_variance(variances, _DISTORTION)
        panels.append(partial(_bits, bits, part, f"for {_PSNR} dB"))
    if model.method == "kmeans" and (hits := noted_numbers(notes, "hits")) is not None:
        panels.append(partial(_hits, hits))
    if (sizes := noted_numbers(notes, "elbow", "sizes")) is not None:
        costs = noted_numbers(notes, "elbow", "costs", length=len(sizes))
        chosen = noted_numbers(notes, "elbow", "chosen", length=1)
        if costs is not None and chosen is not None:
            panels.append(partial(_elbow, sizes, costs, chosen[0]))
    if (curve := noted_numbers(notes, "curve", "values")) is not None:
        panels.append(partial(_curve, curve, label(notes["curve"].get("label", "cost"), 56)))
    return panels


def _series(axes: Axes, values: np.ndarray) -> None:
    marker = "o" if len(values) <= _MOST_MARKED else None
    axes.plot(np.arange(1, len(values) + 1), values, color=INK, marker=marker, markersize=3)
    _count_along(axes, len(values))


def _count_along(axes: Axes, count: int) -> None:
    axes.set_xlim(0.4 - count / 60, count * 61 / 60 + 0.6)
    axes.locator_params("x", integer=True, nbins=8, min_n_ticks=1)


def _logarithmic(axes: Axes, values: np.ndarray) -> None:
    """Over whole decades, labelled in plain numbers."""
    axes.set_yscale("log")
    axes.set_ylim(
        10 ** np.floor(np.log10(values.min())), 10 ** np.floor(np.log10(values.max()) + 1)
    )
    axes.yaxis.set_major_formatter("{x:,.10g}")
    axes.yaxis.set_minor_formatter("")


def _spectrum(variances: np.ndarray, total: np.ndarray | None, part: str, axes: Axes) -> None:
    shown = np.maximum(variances, _LEAST)
    _series(axes, shown)
    _logarithmic(axes, shown)
    kept = f": {min(shown.sum() / total[0], 1):.1%} kept" if total and total[0] > _LEAST else ""
    axes.set(title=f"Variance spectrum{kept}", xlabel=part, ylabel="variance (8-bit levels²)")


def _bits(bits: np.ndarray, part: str, purpose: str, axes: Axes) -> None:
    if len(bits) <= _MOST_MARKED:
        axes.bar(np.arange(1, len(bits) + 1), bits, color=INK)
    else:
        axes.stairs(bits, np.arange(len(bits) + 1) + 0.5, fill=True, color=INK)
    _count_along(axes, len(bits))
    axes.locator_params("y", integer=True)
    axes.set(title=f"{bits.sum():,} bits a block {purpose}", xlabel=part, ylabel=f"bits per {part}")
    axes.set_ylim(0, max(bits.max(), 1) * 1.05)


def _hits(hits: np.ndarray, axes: Axes) -> None:
    shown = np.maximum(np.sort(hits)[::-1], 1)
    _series(axes, shown)
    _logarithmic(axes, shown)
    axes.set(title="Hit counts of stage 1", xlabel="codeword, most used first", ylabel="blocks")


def _elbow(sizes: np.ndarray, costs: np.ndarray, chosen: float, axes: Axes) -> None:
    axes.plot(sizes, costs, "o-", color=INK, markersize=3)
    axes.axvline(chosen, color=ACCENT, linestyle="--", label=f"elbow: {chosen:g}")
    axes.legend(loc="upper right")
    axes.set(title="Cost by codebook size", xlabel="codewords", ylabel="mean squared error")


def _curve(values: np.ndarray, name: str, axes: Axes) -> None:
    _series(axes, values)
    if values.min() > 0 and values.max() > 20 * values.min():
        _logarithmic(axes, values)
    else:
        axes.ticklabel_format(axis="y", style="plain", useOffset=False)
    axes.set(title="Training curve", xlabel="checkpoint", ylabel=fill(name, 28))
