"""One stripe of one layer: an entropy-coded stream that depends on no other."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from imgcomp.coders.mixture.area_steps import (
    AREA_BLOCKS,
    AREA_GRAIN,
    AREA_TABLES,
    code_area_offsets,
)
from imgcomp.coders.mixture.canvas import Stripe, Surroundings, interior, new_stripe
from imgcomp.coders.mixture.layer import FOLLOWER_GRAIN, TILTS, Setting
from imgcomp.coders.mixture.plane import (
    SYMBOLS_PER_BLOCK,
    Encoding,
    Record,
    code_plane,
    new_record,
)
from imgcomp.coders.mixture.search import Effort, SearchWeights, read_search_weights
from imgcomp.coders.mixture.weights import ROLES, SAMPLES, SIDE, SUMMARY, read_plane_weights
from imgcomp.formats.fields import Buffer
from imgcomp.formats.model import Model
from imgcomp.primitives import rans
from imgcomp.primitives.blocks import block_grid
from imgcomp.primitives.steps import COARSEST_CODE, step_size
from imgcomp.primitives.tokens import TOKENS, bounds_from_table

STEP_SIZES = np.array([step_size(code) for code in range(COARSEST_CODE + 1)], np.int32)
_NO_RECORD = new_record(0, 0)


class Choices(NamedTuple):
    """What the encoder has decided before it starts on a stripe."""

    effort: Effort
    area_offsets: np.ndarray | None = None
    shown: tuple[int, int] | None = None  # the picture's size, if the padding is to be blank


class StripeCoder:
    def __init__(self, model: Model) -> None:
        # A model of grey images has no follower of its own, and lends its lead's weights.
        self.roles = ROLES if "follower_trunk" in model.arrays else ROLES[:1] * 2
        read = {role: read_plane_weights(model, role) for role in set(self.roles)}
        self.weights = [read[role] for role in self.roles]
        self._model = model
        self.classes = self.weights[0].block.classes
        self.step_shapes = model.array("step_shapes", np.int16, TILTS, SAMPLES).astype(np.int32)
        model.require(self.step_shapes.min() > 0, "step_shapes")
        self._area_bounds = bounds_from_table(
            model.array("area_odds", np.uint8, AREA_TABLES, TOKENS)
        )

    @cached_property
    def _search(self) -> list[SearchWeights]:
        pairs = dict(zip(self.roles, self.weights, strict=True))
        read = {role: read_search_weights(self._model, role, pairs[role]) for role in pairs}
        return [read[role] for role in self.roles]

    def encode(
        self,
        planes: np.ndarray,
        setting: Setting,
        choices: Choices,
        records: list[Record] | None = None,
    ) -> tuple[bytes, Stripe]:
        rows, columns = block_grid(planes, SIDE)
        stream = rans.writing(len(planes) * rows * columns * (SYMBOLS_PER_BLOCK + 1))
        effort, area_offsets = choices.effort, choices.area_offsets
        shown = choices.shown or (rows * SIDE, columns * SIDE)
        encodings = [
            Encoding(
                plane,
                shown,
                self._search[place > 0],
                effort,
                records[place] if records else _NO_RECORD,
            )
            for place, plane in enumerate(planes)
        ]
        stripe = self._code(stream, rows, columns, setting, area_offsets, encodings)
        for plane, canvas in zip(planes, stripe.canvases, strict=True) if choices.shown else ():
            decoded = interior(canvas)  # whatever the padding became is no error
            plane[shown[0] :, : stripe.width] = decoded[shown[0] :]
            plane[:, shown[1] : stripe.width] = decoded[:, shown[1] :]
        return rans.finish(stream), stripe

    def decode(self, data: Buffer, rows: int, columns: int, setting: Setting) -> Stripe:
        """For a stripe of this many blocks."""
        stream = rans.reading(data)
        stripe = self._code(stream, rows, columns, setting, None, None)
        rans.check_finished(stream)
        return stripe

    def _code(
        self,
        stream: rans.Stream,
        rows: int,
        columns: int,
        setting: Setting,
        wanted_offsets: np.ndarray | None,
        encodings: list[Encoding] | None,
    ) -> Stripe:
        layer = setting.layer
        stripe = new_stripe(len(layer.planes), rows, columns, self.classes)
        canvases, nothing = stripe.canvases, np.zeros((rows * columns + 1, SUMMARY), np.int16)
        codes: np.ndarray | int = layer.code
        if layer.has_area_steps:
            offsets = np.zeros((-(-rows // AREA_BLOCKS), -(-columns // AREA_BLOCKS)), np.int64)
            code_area_offsets(stream, self._area_bounds, wanted_offsets, offsets)
            by_block = offsets.repeat(AREA_BLOCKS, 0).repeat(AREA_BLOCKS, 1)[:rows, :columns]
            codes = layer.code + AREA_GRAIN * by_block.ravel()
        for place, canvas in enumerate(canvases):
            own_codes = codes + FOLLOWER_GRAIN * layer.follower_offset * (place > 0)
            canvas.steps[:-1] = STEP_SIZES.take(own_codes, mode="clip")
            around = Surroundings(
                canvases[0].summaries,
                canvases[1].summaries if place == 2 else nothing,
                np.zeros((columns, SUMMARY), np.int16),
                self.step_shapes[layer.tilt],
                place,
                setting.offsets[place],
                layer.tilt,
                int(setting.is_correction),
                layer.scale_bits,
            )
            encoding = encodings[place] if encodings else None
            code_plane(stream, self.weights[place > 0], canvas, around, encoding)
        return stripe
