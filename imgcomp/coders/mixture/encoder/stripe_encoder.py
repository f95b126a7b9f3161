"""Encode one stripe of one layer, and again without any class that came out wrong."""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.mixture.encoder.beam_search import Beam, search_classes
from imgcomp.coders.mixture.encoder.class_search import (
    Effort,
    SearchWeights,
    ranking_floors,
    read_search_weights,
)
from imgcomp.coders.mixture.encoder.error_limit import ERROR_LIMIT
from imgcomp.coders.mixture.encoder.look_ahead import restoration_of, shifts_for
from imgcomp.coders.mixture.encoder.plane_encoder import (
    SYMBOLS_PER_BLOCK,
    Job,
    Record,
    encode_plane,
    new_record,
)
from imgcomp.coders.mixture.header import Setting
from imgcomp.coders.mixture.stripe import Stripe, start_stripe
from imgcomp.coders.mixture.weights import SIDE, Mixture
from imgcomp.formats.model import Model
from imgcomp.primitives import rans
from imgcomp.primitives.blocks import block_grid

_NO_RECORD = new_record(0, 0)
_DRAFT = Effort(ranked=12, ranked_bits=6.0, quantised=3, quantised_bits=5.0)
_RESTORED_DRAFTS, _TRUST_IN_RESTORATION = 3, 0.8
_MOST_ATTEMPTS = 6  # a model with a few bad classes needs two; one that needs more is broken


class Choices(NamedTuple):
    """What the encoder has decided before it starts on a stripe."""

    effort: Effort
    area_offsets: np.ndarray | None = None
    shown: tuple[int, int] | None = None  # the picture's size, if the padding is to be blank
    error_limit: float = ERROR_LIMIT
    passes: int = 1
    beam: Beam | None = None


class CodedStripe(NamedTuple):
    data: bytes
    stripe: Stripe  # as the decoder will have it before restoration
    errors: np.ndarray  # (planes, blocks): each block's `block_error`
    is_sound: bool  # whether all of them are within the limit


class StripeEncoder:
    def __init__(self, model: Model, mixture: Mixture) -> None:
        self.mixture = mixture
        self.aligned_size = tuple(model.arrays.get("aligned_size", np.empty(0)).ravel().tolist())
        read: dict[str, SearchWeights] = {}
        self._usable = np.ones(mixture.classes, bool)
        for role, weights in dict(zip(mixture.roles, mixture.weights, strict=True)).items():
            read[role], fits = read_search_weights(model, role, weights)
            self._usable &= fits
        if not self._usable.any():  # some class must be coded; the error limit will judge it
            self._usable[:] = True
        self._search = [read[role] for role in mixture.roles]
        self._floors = ranking_floors(self._usable)

    def encode(self, planes: np.ndarray, setting: Setting, choices: Choices) -> CodedStripe:
        """`planes` are int16, in whole blocks and with SLACK."""
        if choices.passes > 1 and not choices.shown:
            planes = self._aimed(planes, setting, choices)
        usable, coded = self._usable, self.attempt(planes, setting, choices)
        for _ in range(_MOST_ATTEMPTS - 1):
            if coded.is_sound:
                break
            wrong_blocks = (coded.errors > choices.error_limit).any(axis=0)
            usable = usable.copy()
            usable[coded.stripe.classes[:-1][wrong_blocks]] = False
            if not usable.any():
                break
            coded = self.attempt(planes, setting, choices, usable=usable)
        return coded

    def _aimed(self, planes: np.ndarray, setting: Setting, choices: Choices) -> np.ndarray:
        """The planes, moved by what earlier passes find. Each is noisy, so few count for less.

        What restoration adds on average need not be coded, so that is taken off too.
        """
        rows, columns = block_grid(planes, SIDE)
        shifts, aimed = np.zeros((len(planes), rows * SIDE, columns * SIDE), np.float32), planes
        changes, restored = np.zeros_like(shifts), 0
        draft = choices._replace(effort=_DRAFT, beam=None)
        for done in range(1, choices.passes):
            records = [new_record(rows * columns, 0) for _ in planes]
            stripe = self.attempt(aimed, setting, draft, records=records).stripe
            for number, record in enumerate(records):
                weights = self.mixture.weights[number > 0]
                shifts[number] += shifts_for(weights, stripe, number, planes[number], record.values)
            if done >= choices.passes - _RESTORED_DRAFTS and not setting.is_correction:
                changes += restoration_of(self.mixture.restorers, stripe)
                restored += 1
            aimed = planes.copy()
            move = shifts / (done + 1) - changes * (_TRUST_IN_RESTORATION / (restored + 1))
            aimed[:, :, : columns * SIDE] += np.rint(move).astype(np.int16)
        return aimed

    def attempt(
        self,
        planes: np.ndarray,
        setting: Setting,
        choices: Choices,
        usable: np.ndarray | None = None,
        records: list[Record] | None = None,
    ) -> CodedStripe:
        """One pass, with only the `usable` classes. Training gives each plane's `records`."""
        rows, columns = grid = block_grid(planes, SIDE)
        stream = rans.writing(len(planes) * rows * columns * (SYMBOLS_PER_BLOCK + 1))
        stripe = start_stripe(stream, self.mixture, setting, grid, choices.area_offsets)
        height, width = stripe.size
        job = Job(
            planes,
            choices.shown or (height, width),
            choices.effort,
            self._floors if usable is None else ranking_floors(usable),
            np.empty((len(planes), rows * columns), np.float32),
            choices.beam is not None,
        )
        if choices.beam:
            search_classes(self.mixture.weights[0], self._search[0], stripe, job, choices.beam)
        worst = 0.0
        for number in range(len(planes)):
            weights, search = self.mixture.weights[number > 0], self._search[number > 0]
            record = records[number] if records else _NO_RECORD
            worst = max(worst, encode_plane(stream, weights, search, stripe, number, job, record))
        if choices.shown:  # whatever the padding became is no error for restoration to mend
            (bottom, right), decoded = choices.shown, stripe.interior
            planes[:, bottom:, :width] = decoded[:, bottom:]
            planes[:, :, right:width] = decoded[:, :, right:]
        return CodedStripe(rans.finish(stream), stripe, job.errors, worst <= choices.error_limit)
