"""The encoder's decisions for a whole picture: its layers, its steps and what to restore."""

import math
from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from imgcomp.coders.mixture.encoder.beam_search import Beam
from imgcomp.coders.mixture.encoder.class_search import Effort
from imgcomp.coders.mixture.encoder.error_limit import (
    LAYERS_ALLOWANCE,
    block_errors,
    error_limit,
    set_switches,
)
from imgcomp.coders.mixture.encoder.masking import area_offsets
from imgcomp.coders.mixture.encoder.pyramid import SMALLEST_SCALE, Pyramid, joined, striped
from imgcomp.coders.mixture.encoder.stripe_encoder import Choices, CodedStripe, StripeEncoder
from imgcomp.coders.mixture.header import (
    CODE_GRAIN,
    FOLLOWER_GRAIN,
    Layer,
    LayerHeader,
    Setting,
    setting_for,
    switch_shape,
    write_layers,
)
from imgcomp.coders.mixture.overlay import Overlay, sum_layers
from imgcomp.coders.mixture.schedule import Result, Review, Schedule, stripes_of
from imgcomp.coders.mixture.stripe import Stripe
from imgcomp.coders.mixture.weights import SIDE
from imgcomp.coders.protocol import Coded
from imgcomp.formats.fields import BitWriter, join_parts
from imgcomp.options import DEFAULT_EFFORT, EncodeOptions
from imgcomp.primitives.colour import SLACK, ColourMap
from imgcomp.primitives.picture import Picture
from imgcomp.primitives.scaling import halved
from imgcomp.primitives.squared_error import sum_squares
from imgcomp.primitives.steps import CODES_PER_OCTAVE, STEP_FRACTION_BITS, step_size
from imgcomp.threads import map_threads


class Search(NamedTuple):
    """What an effort tries."""

    blocks: Effort
    chroma_loss: float  # the `Pyramid.detail` that halving a plane of chroma may lose
    least_restored: float | None  # the share of an area's squared error; None never restores
    passes: int = 1  # over each stripe; the later ones `look_ahead`
    beam: Beam | None = None  # for the last pass


EFFORTS = {
    1: Search(Effort(3, 2.5, 1, 0.0, dead_zone=1.15), 0.02, None),
    2: Search(Effort(5, 4.0, 2, 3.0, dead_zone=1.1), 0.004, 0.02),
    3: Search(Effort(12, 6.0, 4, 6.0), 0.002, 0.008),
    4: Search(Effort(32, 10.0, 8, 10.0), 0.0005, 0.002, beam=Beam(3, 4.0, Effort(8, 0.0, 3, 4.0))),
    5: Search(Effort(48, 12.0, 12, 12.0), 0.0003, 0.002, 7, Beam(6, 6.0, Effort(12, 0.0, 5, 6.0))),
}
_WORTH_HALVING = 0.025  # the `Pyramid.detail` under which the lead is also tried at half size
_SMALLEST_LAYERED = 96  # pixels a side; below it, a second layer cannot repay its header
_LAYER_HEADER_BYTES = 4
_LEAST_LAYER_GAIN = 0.003  # the share of the cost that a layer must save, to repay decoding it
_OVERSHOOT = 0.28  # steps
_OCTAVES_PER_HALVING = 0.95  # by which a reduced layer's step is finer
_CORRECTION_OCTAVES = -0.15  # likewise for a correction, plus one for each halving
_LEAST_REMAINDER = 0.02  # of the cost: a correction removes at most a quarter of what it is given
_PLAN_LAGRANGIAN = 0.43  # the squared steps of error that a bit is worth
_PERCEPTUAL_WEIGHTING = 2
_PERCEPTUAL_CHROMA_OFFSET = 3


class CodedLayer(NamedTuple):
    header: LayerHeader
    parts: list[bytes]  # one for each stripe
    results: list[Any]  # what was made of each stripe once it was restored
    is_sound: bool  # whether every block is within the error limit


class Sum(NamedTuple):
    """A stripe of the picture as a plan's layers make it, before any correction."""

    planes: np.ndarray
    worst_reduced: float = 0  # the largest `block_error` in the planes that were reduced
    squared_error: float = 0  # in plane units; 0 where there is nothing to compare it with
    remainder: np.ndarray | None = None  # its error at SMALLEST_SCALE


class Plan(NamedTuple):
    """One way of coding the picture."""

    layers: list[CodedLayer]
    sums: list[Sum]
    squared_error: float
    error_bound: float  # on every `block_error` in `sums`; infinite if a stripe is not sound
    correction: Overlay | None = None

    def cost(self, lagrangian: float, least_gain: float) -> float:
        size = sum(_LAYER_HEADER_BYTES + sum(map(len, layer.parts)) for layer in self.layers)
        return (self.squared_error + lagrangian * 8 * size) * (
            1 + least_gain * (self.correction is not None)
        )


class PictureEncoder:
    """Codes one picture at one step."""

    def __init__(
        self,
        stripes: StripeEncoder,
        picture: Picture,
        options: EncodeOptions,
        threads: int,
        code: int,
    ) -> None:
        self._stripes, self._picture, self._taps = stripes, picture, stripes.mixture.taps
        self._code, self._step = code, step_size(code)
        self._lagrangian = _PLAN_LAGRANGIAN * (self._step / (1 << STEP_FRACTION_BITS)) ** 2
        self._search = EFFORTS[options.effort or DEFAULT_EFFORT]
        self.restores = self._search.least_restored is not None
        self._is_perceptual = options.tune == "perceptual"
        self._error_limit = error_limit(options)
        height, self._width, self._channels = picture.pixels.shape
        self._size = height, self._width
        self._schedule = Schedule(stripes.mixture.restorers, self._size, threads)
        self._is_aligned = self._size == stripes.aligned_size
        self._rows = stripes_of(height)
        self._offsets = picture.colour.offsets(picture.pixels.dtype)
        self._is_layered = min(self._size) >= _SMALLEST_LAYERED and not self._is_aligned
        self._corrects = self._is_layered and self.restores
        # Aiming beyond pure black and white lets clipping remove their noise.
        overshoot = _OVERSHOOT * self._step / (1 << STEP_FRACTION_BITS)
        self._planes = self._each_stripe(
            lambda index: picture.planes(self._rows[index], SIDE, overshoot)
        )
        self._pyramid = Pyramid(self._planes, self._size, self._taps, threads)
        self._reduced: dict[Layer, tuple[CodedLayer, Overlay]] = {}

    def encode(self, header: BitWriter) -> Coded:
        scales = self._scales()
        plans = self._plans(scales)
        may_halve = self._corrects and all(scales[1:])
        if may_halve and self._pyramid.detail(0, 0, self._step) < _WORTH_HALVING:
            plans += self._plans([1, *scales[1:]])
        best = self._best_safe(plans)
        if best is None and any(scales):
            best = self._best_safe(plans := self._plans([0] * self._channels))
        best = best or plans[0]
        write_layers(header, [layer.header for layer in best.layers], self._channels)
        data = join_parts([part for layer in best.layers for part in layer.parts])
        finish = partial(_reconstruct, best, self._picture.colour, self._schedule.threads)
        return Coded(data, finish, math.isfinite(best.error_bound))

    def encode_stripe(self, planes: np.ndarray, setting: Setting, choices: Choices) -> CodedStripe:
        """Training overrides this, to record what is coded."""
        return self._stripes.encode(planes, setting, choices)

    def _scales(self) -> list[int]:
        """How often each plane is halved. A later plane is the weaker, so never less often."""
        scales, most = [0] * self._channels, SMALLEST_SCALE * self._is_layered
        for plane in range(self._channels - 1, 0, -1):
            most = scales[plane] = self._pyramid.scale_for(
                plane, self._step, self._search.chroma_loss, most
            )
        return scales

    def _layers(self, scales: list[int]) -> list[Layer]:
        layers: list[Layer] = []
        for scale_bits, planes in groupby(range(self._channels), scales.__getitem__):
            code = _shifted(self._code, -_OCTAVES_PER_HALVING * scale_bits)
            layer = Layer(code, tuple(planes), scale_bits)
            if self._is_perceptual and layers:
                layer = layer._replace(code=code + FOLLOWER_GRAIN * _PERCEPTUAL_CHROMA_OFFSET)
            elif self._is_perceptual:
                layer = layer._replace(
                    weighting=_PERCEPTUAL_WEIGHTING,
                    has_area_steps=True,
                    follower_offset=_PERCEPTUAL_CHROMA_OFFSET,
                )
            layers.append(layer)
        return layers

    def _plans(self, scales: list[int]) -> list[Plan]:
        """A layer for each scale: alone, and with a correction."""
        layers = self._layers(scales)
        reduced = [self._code_reduced(layer) for layer in layers if layer.scale_bits]
        coded, overlays = [layer for layer, _ in reduced], [overlay for _, overlay in reduced]
        corrected = sum(scale_bits < SMALLEST_SCALE for scale_bits in scales)
        compare = partial(self._compare, overlays, corrected)
        if scales[0]:
            sums, bound = self._each_stripe(compare), 0.0
        else:
            coded.insert(0, main := self._code_layer(layers[0], compare))
            sums, bound = main.results, self._error_limit if main.is_sound else math.inf
        bound = max(bound, *(own.worst_reduced for own in sums))
        alone = Plan(coded, sums, sum(own.squared_error for own in sums), bound)
        if not (pieces := [own.remainder for own in sums if own.remainder is not None]):
            return [alone]
        wanted = joined(pieces, self._size, SMALLEST_SCALE)
        if _energy(wanted) * 4**SMALLEST_SCALE < _LEAST_REMAINDER * alone.cost(self._lagrangian, 0):
            return [alone]
        return [alone, self._corrected(alone, wanted)]

    def _compare(
        self, overlays: list[Overlay], corrected: int, index: int, main: Stripe | None = None
    ) -> Sum:
        """Reduced planes are judged at full size, since a small, sharp detail does not survive."""
        shape = self._rows[index], self._width, self._channels
        planes = sum_layers(main and main.planes, overlays, *shape)
        if not (overlays or self._corrects):
            return Sum(planes)
        wanted = self._planes[index][:, :, :-SLACK]
        error = wanted - planes[:, : wanted.shape[1], : wanted.shape[2]]
        worst = block_errors(error[len(main.planes) if main else 0 :], self._step).max(initial=0)
        if not self._corrects:
            return Sum(planes, worst)
        return Sum(planes, worst, _energy(error), self._smallest(error[:corrected]))

    def _corrected(self, alone: Plan, wanted: np.ndarray) -> Plan:
        """A small offset never repays a level in its own block, but over many blocks it shows."""
        code = _shifted(self._code, -_CORRECTION_OCTAVES - SMALLEST_SCALE)
        layer = Layer(code, tuple(range(len(wanted))), SMALLEST_SCALE)
        setting = setting_for(layer, [alone.layers[0].header.setting.layer], self._offsets)
        found = Overlay(layer, self._size, self._taps)
        coded = self._run(LayerHeader(setting, None), striped(wanted), found.keep)
        removed = _energy(wanted) - _energy(wanted - found.planes)
        return alone._replace(
            layers=[*alone.layers, coded],
            squared_error=alone.squared_error - removed * 4**SMALLEST_SCALE,
            correction=found,
        )

    def _best_safe(self, plans: list[Plan]) -> Plan | None:
        # The eye minds a cast more than PSNR does.
        least_gain = 0 if self._is_perceptual else _LEAST_LAYER_GAIN
        if len(plans) > 1:
            plans = sorted(plans, key=lambda plan: plan.cost(self._lagrangian, least_gain))
        return next(filter(self._is_safe, plans), None)

    def _is_safe(self, plan: Plan) -> bool:
        """Whether no block can be far wrong, even if a correction only adds to its error."""
        corrections = [plan.correction] if plan.correction else []

        def largest_change(index: int) -> float:
            change = sum_layers(None, corrections, self._rows[index], self._width, self._channels)
            return float(block_errors(change, self._step).max())

        change = max(self._each_stripe(largest_change)) if corrections else 0
        return plan.error_bound + change <= LAYERS_ALLOWANCE * self._error_limit

    def _code_reduced(self, layer: Layer) -> tuple[CodedLayer, Overlay]:
        """Once, though several plans have it."""
        if layer not in self._reduced:
            overlay = Overlay(layer, self._size, self._taps)
            self._reduced[layer] = self._code_layer(layer, overlay.keep), overlay
        return self._reduced[layer]

    def _code_layer(self, layer: Layer, use: Callable[[int, Stripe], Any]) -> CodedLayer:
        switches = np.ones(switch_shape(layer, *self._size), bool) if self.restores else None
        header = LayerHeader(setting_for(layer, [], self._offsets), switches)
        return self._run(header, self._pyramid.source(layer.planes, layer.scale_bits), use)

    def _run(
        self, header: LayerHeader, source: list[np.ndarray], use: Callable[[int, Stripe], Any]
    ) -> CodedLayer:
        level = 16 * self._picture.spread * self._channels**0.5
        search, parts, verdicts = self._search, [b""] * len(source), []
        # Repeating the edge suits any class. Classes made for these very edges need no such help,
        # and then spend no bits outside the picture.
        shown = self._size if self._is_aligned else None

        def encode(index: int) -> Stripe:
            offsets = None
            if header.setting.layer.has_area_steps:
                offsets = area_offsets(source[index][0], level)
            choices = Choices(
                search.blocks, offsets, shown, self._error_limit, search.passes, search.beam
            )
            coded = self.encode_stripe(source[index], header.setting, choices)
            parts[index] = coded.data
            verdicts.append(coded.is_sound)
            return coded.stripe

        def review_of(index: int) -> Review:
            return partial(set_switches, source[index], self._error_limit, search.least_restored)

        results = self._schedule.run(header, encode, use, review_of)
        return CodedLayer(header, parts, results, all(verdicts))

    def _smallest(self, planes: np.ndarray) -> np.ndarray:
        for _ in range(SMALLEST_SCALE):
            planes = np.stack([halved(plane, self._taps) for plane in planes])
        return planes

    def _each_stripe(self, function: Callable[[int], Result]) -> list[Result]:
        return map_threads(function, range(len(self._rows)), self._schedule.threads)


def _reconstruct(plan: Plan, colour: ColourMap, threads: int, out: np.ndarray) -> None:
    """Make the pixels as decoding would. Only once, since it uses the plan's planes up."""
    rows = stripes_of(len(out))

    def finish(index: int) -> None:
        planes = plan.sums[index].planes
        if plan.correction:
            plan.correction.add_to(planes, rows[index])
        colour.to_pixels(planes, out[rows[index]])

    map_threads(finish, range(len(rows)), threads)


def _energy(samples: np.ndarray) -> float:
    return float(sum_squares(np.ascontiguousarray(samples).ravel())[0])


def _shifted(code: int, octaves: float) -> int:
    return max(round(code + octaves * CODES_PER_OCTAVE), 0) // CODE_GRAIN * CODE_GRAIN
