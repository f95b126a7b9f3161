"""The encoder's decisions for a whole picture: its layers, its steps and what to restore."""

import math
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from imgcomp.coders.mixture.encoder.class_search import Effort
from imgcomp.coders.mixture.encoder.error_limit import (
    ERROR_LIMIT,
    LAYERS_ALLOWANCE,
    PERCEPTUAL_ERROR_LIMIT,
    set_switches,
    worst_block_error,
)
from imgcomp.coders.mixture.encoder.masking import area_offsets
from imgcomp.coders.mixture.encoder.stripe_encoder import Choices, CodedStripe, StripeEncoder
from imgcomp.coders.mixture.header import (
    CODE_GRAIN,
    Layer,
    LayerHeader,
    Setting,
    setting_for,
    switch_shape,
    write_layers,
)
from imgcomp.coders.mixture.overlay import Overlay, blank_stripe, sum_to_pixels
from imgcomp.coders.mixture.schedule import Result, Review, Schedule, stripes_of
from imgcomp.coders.mixture.stripe import Stripe
from imgcomp.coders.mixture.weights import SIDE
from imgcomp.coders.protocol import MOST_RECONSTRUCTED, Coded
from imgcomp.formats.fields import BitWriter, join_parts
from imgcomp.options import DEFAULT_EFFORT, EncodeOptions
from imgcomp.primitives.colour import SLACK
from imgcomp.primitives.picture import Picture
from imgcomp.primitives.scaling import add_doubled, halved
from imgcomp.primitives.squared_error import sum_squares
from imgcomp.primitives.steps import CODES_PER_OCTAVE, STEP_FRACTION_BITS, step_size
from imgcomp.threads import map_threads

EFFORTS = {
    1: Effort(ranked=2, ranked_bits=1.5, quantised=1, quantised_bits=0.0, dead_zone=1.3),
    2: Effort(ranked=6, ranked_bits=4.0, quantised=2, quantised_bits=3.0, dead_zone=1.3),
    3: Effort(ranked=14, ranked_bits=7.0, quantised=5, quantised_bits=7.0, dead_zone=1.2),
    4: Effort(ranked=32, ranked_bits=11.0, quantised=10, quantised_bits=12.0),
    5: Effort(ranked=128, ranked_bits=24.0, quantised=32, quantised_bits=24.0),
}
_SMALLEST_LAYERED = 96  # pixels a side; below it, a second layer cannot repay its header
_LAYER_HEADER_BYTES = 4
_LEAST_LAYER_GAIN = 0.005  # the share of the cost that a layer must save, to repay decoding it
_OVERSHOOT = 0.35  # steps
_MOST_OVERSHOOT = 2048  # plane units
_WORTH_HALVING = 0.15  # squared steps a pixel that halving may lose, for it to be tried
_HALVED_OCTAVES = 0.9  # by which a halved picture's step is finer
_CORRECTION_OCTAVES = -0.15  # likewise for a correction, plus one for each halving
_PLAN_LAGRANGIAN = 0.43  # the squared steps of error that a bit is worth
_PERCEPTUAL_WEIGHTING = 2
_PERCEPTUAL_CHROMA_OFFSET = 3

Source = Callable[[int], np.ndarray]  # the planes of a layer's stripe, by its number
Remainder = tuple[np.ndarray, float]  # a stripe's error at quarter size, and its energy in full


class CodedLayer(NamedTuple):
    parts: list[bytes]  # one for each stripe
    results: list[Any]  # what was made of each stripe once it was restored
    error_bound: float  # on every `block_error`; infinite if a stripe is past the error limit


class Plan(NamedTuple):
    """One way of coding the picture."""

    layers: list[LayerHeader]
    parts: list[bytes]
    squared_error: float  # in plane units; 0 where there is nothing to compare it with
    main: dict[int, np.ndarray]  # the decoded stripes of a first layer at full size, if kept
    overlays: list[Overlay]  # the other layers, decoded
    error_bound: float  # of the first layer

    def cost(self, lagrangian: float, least_gain: float) -> float:
        size = sum(map(len, self.parts)) + _LAYER_HEADER_BYTES * len(self.layers)
        return (self.squared_error + lagrangian * 8 * size) * (
            1 + least_gain * (len(self.layers) - 1)
        )


class PictureEncoder:
    """Codes one picture, at any number of steps."""

    def __init__(
        self, stripes: StripeEncoder, picture: Picture, options: EncodeOptions, threads: int
    ) -> None:
        self._stripes, self._picture, self._taps = stripes, picture, stripes.mixture.taps
        self.restores = options.effort != 1
        self._effort = EFFORTS[options.effort or DEFAULT_EFFORT]
        self._is_perceptual = options.tune == "perceptual"
        self._error_limit = PERCEPTUAL_ERROR_LIMIT if self._is_perceptual else ERROR_LIMIT
        self._height, self._width, self._channels = picture.pixels.shape
        self._schedule = Schedule(stripes.mixture.restorers, (self._height, self._width), threads)
        self._is_aligned = self._schedule.size == stripes.aligned_size
        self._rows = stripes_of(self._height)
        self._offsets = picture.colour.offsets(picture.pixels.dtype)
        is_large = min(self._schedule.size) >= _SMALLEST_LAYERED
        self._is_layered = self.restores and is_large and not self._is_aligned
        self._only_planes = picture.planes(self._rows[0], SIDE) if len(self._rows) == 1 else None
        self._keeps_planes = picture.pixels.size <= MOST_RECONSTRUCTED
        self._lost = self._lost_by_halving() if self._is_layered else np.inf

    def __call__(self, code: int, header: BitWriter) -> Coded:
        layer = Layer(_shifted(code, 0), tuple(range(self._channels)))
        if self._is_perceptual:
            layer = layer._replace(
                weighting=_PERCEPTUAL_WEIGHTING,
                has_area_steps=True,
                follower_offset=_PERCEPTUAL_CHROMA_OFFSET,
            )
        plans = self._plans(layer, code)
        if self._lost < _WORTH_HALVING * _squared_step(code):
            plans += self._plans(
                layer._replace(code=_shifted(code, -_HALVED_OCTAVES), scale_bits=1), code
            )
        # The eye minds a cast more than PSNR does.
        least_gain = 0 if self._is_perceptual else _LEAST_LAYER_GAIN
        lagrangian = _PLAN_LAGRANGIAN * _squared_step(code)
        ranked = sorted(plans, key=lambda plan: plan.cost(lagrangian, least_gain))
        best = next((plan for plan in ranked if self._is_safe(plan, code)), plans[0])
        write_layers(header, best.layers, self._channels)
        reconstruct = partial(self._reconstruct, best) if self._keeps_planes else None
        return Coded(join_parts(best.parts), reconstruct, math.isfinite(best.error_bound))

    def encode_stripe(self, planes: np.ndarray, setting: Setting, choices: Choices) -> CodedStripe:
        """Training overrides this, to record what is coded."""
        return self._stripes.encode(planes, setting, choices)

    def _reconstruct(self, plan: Plan, out: np.ndarray) -> None:
        """Only once, since it uses the plan's planes up."""

        def finish(index: int) -> None:
            main = plan.main.pop(index, None)
            sum_to_pixels(main, plan.overlays, self._picture.colour, self._rows[index], out)

        self._each_stripe(finish)

    def _plans(self, layer: Layer, code: int) -> list[Plan]:
        """The layer alone, and with a correction at each of two scales."""
        setting, size = setting_for(layer, [], self._offsets), self._schedule.size
        switches = np.ones(switch_shape(layer, *size), bool) if self.restores else None
        header, main = LayerHeader(setting, switches), {}

        def keep(index: int, stripe: Stripe) -> None:
            if self._keeps_planes:
                main[index] = stripe.planes

        def keep_and_compare(index: int, stripe: Stripe) -> Remainder:
            keep(index, stripe)
            return self._remainder(self._error(index, stripe.planes))

        if not self._is_layered:
            source: Source = self._planes
            if self._is_aligned and self._channels == 1:
                # Restoration must see the padding that coding leaves in these planes.
                source = cache(partial(self._overshooting_planes, code))
            unlayered = self._code(header, source, keep)
            return [Plan([header], unlayered.parts, 0, main, [], unlayered.error_bound)]
        if layer.scale_bits:
            overlays = [Overlay(layer, size, self._taps)]
            parts, remainders, bound = self._code_halved(header, overlays[0], code)
        else:
            overlays = []
            parts, remainders, bound = self._code(header, self._planes, keep_and_compare)
        error = sum(energy for _, energy in remainders)
        alone = Plan([header], parts, error, main, overlays, bound)
        quarter = self._joined([planes for planes, _ in remainders], 2)
        return [
            alone,
            self._corrected(alone, code, 2, quarter),
            self._corrected(alone, code, 3, self._halved(quarter)),
        ]

    def _code_halved(self, header: LayerHeader, overlay: Overlay, code: int) -> CodedLayer:
        """It is judged at full size, since a small, sharp detail does not survive halving."""
        halves = self._each_stripe(lambda index: self._halved(self._planes(index)[:, :, :-SLACK]))
        source = _source_of(self._joined(halves, 1))
        del halves
        parts = self._code(header, source, overlay.keep).parts

        def compare(index: int) -> tuple[Remainder, float]:
            error = self._error(index, self._at_full_size(overlay, index))
            return self._remainder(error), worst_block_error(error, step_size(code))

        remainders, errors = zip(*self._each_stripe(compare), strict=True)
        return CodedLayer(parts, list(remainders), max(errors))

    def _corrected(self, alone: Plan, code: int, scale_bits: int, wanted: np.ndarray) -> Plan:
        """A small offset never repays a level in its own block, but over many blocks it shows."""
        main = alone.layers[0].setting.layer
        layer = Layer(_shifted(code, -_CORRECTION_OCTAVES - scale_bits), main.planes, scale_bits)
        header = LayerHeader(setting_for(layer, [main], self._offsets), None)
        found = Overlay(layer, self._schedule.size, self._taps)
        parts = self._code(header, _source_of(wanted), found.keep).parts
        removed = _energy(wanted) - _energy(wanted - found.planes)
        return alone._replace(
            layers=[*alone.layers, header],
            parts=alone.parts + parts,
            squared_error=alone.squared_error - removed * 4**scale_bits,
            overlays=[*alone.overlays, found],
        )

    def _is_safe(self, plan: Plan, code: int) -> bool:
        """Whether no block can be far wrong, even if a correction only adds to its error."""

        def largest_change(index: int) -> float:
            return worst_block_error(self._at_full_size(plan.overlays[-1], index), step_size(code))

        change = max(self._each_stripe(largest_change)) if len(plan.layers) > 1 else 0
        return plan.error_bound + change <= LAYERS_ALLOWANCE * self._error_limit

    def _code(
        self, header: LayerHeader, source: Source, use: Callable[[int, Stripe], Any]
    ) -> CodedLayer:
        level = 16 * self._picture.spread * self._channels**0.5
        parts, verdicts = {}, []
        # Repeating the edge suits any class. Classes made for these very edges need no such help,
        # and then spend no bits outside the picture.
        shown = self._schedule.size if self._is_aligned else None

        def encode(index: int) -> Stripe:
            planes, offsets = source(index), None
            if header.setting.layer.has_area_steps:
                offsets = area_offsets(planes[0], level)
            choices = Choices(self._effort, offsets, shown, self._error_limit)
            coded = self.encode_stripe(planes, header.setting, choices)
            parts[index] = coded.data
            verdicts.append(coded.is_sound)
            return coded.stripe

        def review_of(index: int) -> Review:
            return partial(set_switches, source(index), self._error_limit)

        results = self._schedule.run(header, encode, use, review_of)
        bound = self._error_limit if all(verdicts) else math.inf
        return CodedLayer([parts[index] for index in range(len(parts))], results, bound)

    def _planes(self, index: int) -> np.ndarray:
        """Those of a large picture are made anew each time, to bound the memory."""
        if self._only_planes is not None:
            return self._only_planes
        return self._picture.planes(self._rows[index], SIDE)

    def _overshooting_planes(self, code: int, index: int) -> np.ndarray:
        """Aim beyond pure black and white backgrounds: clipping then removes their noise."""
        pixels, planes = self._picture.pixels[self._rows[index], :, 0], self._planes(index).copy()
        push = min(round(_OVERSHOOT * _squared_step(code) ** 0.5), _MOST_OVERSHOOT)
        planes[0, : len(pixels), : self._width] += _pushes(pixels.dtype, push).take(pixels)
        return planes

    def _at_full_size(self, overlay: Overlay, index: int) -> np.ndarray:
        planes = blank_stripe(self._channels, self._rows[index], self._width)
        overlay.add_to(planes, self._rows[index])
        return planes

    def _error(self, index: int, decoded: np.ndarray) -> np.ndarray:
        planes = self._planes(index)[:, :, :-SLACK]
        return planes - decoded[:, : planes.shape[1], : planes.shape[2]]

    def _remainder(self, error: np.ndarray) -> Remainder:
        return self._halved(self._halved(error)), _energy(error)

    def _halved(self, planes: np.ndarray) -> np.ndarray:
        return np.stack([halved(plane, self._taps) for plane in planes])

    def _joined(self, pieces: list[np.ndarray], scale_bits: int) -> np.ndarray:
        """Stripes at a smaller scale as whole planes, without their padding."""
        return np.hstack(pieces)[
            :, : -(-self._height >> scale_bits), : -(-self._width >> scale_bits)
        ]

    def _each_stripe(self, function: Callable[[int], Result]) -> list[Result]:
        return map_threads(function, range(len(self._rows)), self._schedule.threads)

    def _lost_by_halving(self) -> float:
        """The squared error a pixel from halving and doubling, judged on a few bands of rows."""
        # Each band is 24 rows, of which the filters spoil 6 at either end.
        starts = np.linspace(0, self._height - 24, min(self._height // 128 + 2, 16)).astype(int)
        bands = self._picture.pixels[(starts[:, None] + np.arange(24)).ravel()]
        lost = 0.0
        for plane in self._picture.colour.to_planes(bands, SIDE)[:, :, :-SLACK]:
            error = -plane
            add_doubled(halved(plane, self._taps), self._taps, 0, error)
            inner = error.reshape(len(starts), 24, -1)[:, 6:-6]
            lost += _energy(inner) / inner.size
        return lost


@lru_cache(maxsize=16)
def _pushes(dtype: np.dtype, push: int) -> np.ndarray:
    """By sample value. Negative ones count from the end."""
    pushes, limits = np.zeros(1 << 8 * dtype.itemsize, np.int16), np.iinfo(dtype)
    pushes[limits.min], pushes[limits.max] = -push, push
    return pushes


def _source_of(samples: np.ndarray) -> Source:
    rows = stripes_of(samples.shape[1])

    def planes(index: int) -> np.ndarray:
        _, height, width = (own := samples[:, rows[index]]).shape
        return np.pad(own, ((0, 0), (0, -height % SIDE), (0, -width % SIDE + SLACK)), "edge")

    return planes


def _energy(samples: np.ndarray) -> float:
    return float(sum_squares(np.ascontiguousarray(samples).ravel())[0])


def _shifted(code: int, octaves: float) -> int:
    return max(round(code + octaves * CODES_PER_OCTAVE), 0) // CODE_GRAIN * CODE_GRAIN


def _squared_step(code: int) -> float:
    return (step_size(code) / (1 << STEP_FRACTION_BITS)) ** 2
