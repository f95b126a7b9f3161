"""Choose between the coders of samples and of graphics. A decoder depends on none of this.

A glance sends most photographs and measurements straight to the coder of samples. The rest are
surveyed, and if they are busy, a trial on a band of rows says whether the slower coder pays.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from imgcomp.coders.exact.methods import Method, Parts
from imgcomp.coders.graphics.picture import encode_graphics, has_weights
from imgcomp.coders.graphics.state import Profile
from imgcomp.coders.graphics.survey import (
    BLOCK,
    FEW_LEVELS,
    MANY_COLOURS,
    SMALL_PIXELS,
    Survey,
    find_photos,
    survey,
    survey_graphics,
)
from imgcomp.coders.graphics.tile import table_size
from imgcomp.coders.samples import encode_samples
from imgcomp.coders.samples.network.weights import USUAL_PERIOD, has_network
from imgcomp.coders.webp import encode_webp, fits_webp
from imgcomp.formats.fields import join_parts
from imgcomp.formats.model import ID_BYTES, Model
from imgcomp.options import DEFAULT_EFFORT

_HASTES = {1: 2, 2: 2, 3: 1, 4: 0, 5: 0}  # by effort
_SMALL_HASTE, _MOST_HASTE = 2, 3
_TRIAL_SHARE = 1 / 16  # of the changes lie in the band, up to this many:
_TRIAL_CHANGES = 8000
_SCAN_CHANGES = 50_000  # few masks have so many
_BUSY_SHARE = 0.15  # of pixels that change. Graphics beyond it are slow, so they need a trial.
_SPARSE_SAMPLES_PER_BYTE = 64  # prediction seldom beats graphics that come out so small
_SPARE_BYTES = 8  # beyond the samples' own, for the smallest pictures
_NAMING_BYTES = ID_BYTES + 2  # that a container spends on a model
_FEWEST_WEBP_PIXELS = 1024
_TRIAL_PIECES, _TRIAL_SIDES = (1, 4, 4, 1), (2, 32, 48, 5)  # of a patchwork, along each axis
_TRIAL_SAMPLES = 1 << 16  # about as many as it has

# What time is worth, up to the default effort.
_COLOURS_TOLL = 1.05  # that profile is the slowest, so it must be this much better
_DECISIONS_PER_BYTE = 200  # many levels as graphics must save a byte for so many
_ICON_DECISIONS = 600  # with more, an icon takes longer to read than its WebP
_SMALL_MASK_CHANGES = 300  # with more, a small mask all but does without the network
_THUMBNAIL_CHANGES = 0.27  # a share of its pixels, beyond which it is a photograph and no drawing


class Choice(NamedTuple):
    data: bytes  # from the method's byte on
    profile: Profile | None = None  # if the coder of graphics has a part in it
    decisions: int = 0
    uses_model: bool = False


class Chooser(NamedTuple):
    samples: np.ndarray
    holes: np.ndarray | None = None
    bound: int = 0
    model: Model | None = None
    effort: int = DEFAULT_EFFORT
    threads: int = 1

    def best(self) -> Choice:
        if (seen := survey_graphics(self.samples)) is None:
            return self.as_samples()
        drawn = self  # Graphics are exact, so only they may be given other samples.
        if self.bound and seen.colours <= FEW_LEVELS and (level := self._one_level()) is not None:
            drawn = self._replace(samples=np.full_like(self.samples, level))
            seen = survey(drawn.samples, seeks_repeats=False)
        choices = [graphics] if (graphics := drawn._as_drawing(seen)) else []
        if self.bound or not any(map(self._is_sparse, choices)):
            choices.insert(0, self.as_samples())
        is_shaded = seen.changes > _BUSY_SHARE * seen.pixels and seen.colours == MANY_COLOURS
        if is_shaded and self.effort > 1 and any(map(self._is_sparse, choices)):
            choices += filter(None, [self._as_webp(seen)])  # which is best at even ramps
        return min(choices, key=lambda choice: self._price(choice, seen))

    def _as_drawing(self, seen: Survey) -> Choice | None:
        if self.effort == 1 and not self._is_mask(seen) and fits_webp(self.samples[0]):
            return self._as_webp(seen)
        if seen.pixels <= SMALL_PIXELS:
            return self._as_small_graphics(seen)
        if (photos := find_photos(seen)).any():
            return self._as_mixed(seen, photos)
        return self._as_graphics(seen)

    def _is_sparse(self, choice: Choice) -> bool:
        return len(choice.data) * _SPARSE_SAMPLES_PER_BYTE < self.samples.size

    def _one_level(self) -> int | None:
        """A value that is within the bound of every sample, if there is one."""
        low, high = int(self.samples.min()), int(self.samples.max())
        return (low + high) // 2 if high - low <= 2 * self.bound else None

    def _price(self, choice: Choice, seen: Survey) -> float:
        """Bytes, and something for the time that noise in many levels takes as graphics."""
        if (
            seen.colours <= FEW_LEVELS
            or seen.pixels <= SMALL_PIXELS
            or self.effort > DEFAULT_EFFORT
        ):
            return len(choice.data)
        return len(choice.data) + choice.decisions / _DECISIONS_PER_BYTE

    def _is_mask(self, seen: Survey) -> bool:
        return seen.colours <= (FEW_LEVELS if self.samples.shape[3] == 1 else 2)

    def as_samples(self) -> Choice:
        """Under the model's network only where that gains; a patchwork tells for large pages."""
        if not has_network(self.model):
            return self._under(None)
        rival = self
        if self.samples.size > 4 * _TRIAL_SAMPLES:
            trial = self._patchwork()
            if len(trial._under(self.model).data) >= len(trial._under(None).data):
                return self._under(None)
            rival = self._replace(effort=min(self.effort, DEFAULT_EFFORT))
        usual, own = rival._under(None), self._under(self.model)
        return own if len(own.data) + _NAMING_BYTES < len(usual.data) else usual

    def _under(self, model: Model | None) -> Choice:
        data = encode_samples(
            self.samples, self.holes, self.bound, self.effort, self.threads, model
        )
        return Choice(bytes([Method.SAMPLES]) + data, uses_model=model is not None)

    def _patchwork(self) -> "Chooser":
        """Pieces from all over the samples, side by side."""
        picks = np.ix_(*map(_pieces, self.samples.shape, _TRIAL_PIECES, _TRIAL_SIDES))
        holes = None if self.holes is None else self.holes[picks]
        return self._replace(samples=self.samples[picks], holes=holes)

    def _as_webp(self, seen: Survey) -> Choice | None:
        """None where it would seldom pay for its slow encoder."""
        is_noisy = 2 * seen.changes > seen.pixels and seen.colours > FEW_LEVELS
        if is_noisy or seen.pixels < _FEWEST_WEBP_PIXELS or not fits_webp(self.samples[0]):
            return None
        return Choice(bytes([Method.WEBP]) + join_parts(list(map(encode_webp, self.samples))))

    def _as_small_graphics(self, seen: Survey) -> Choice | None:
        """These are read by the thousand, so only a model or a high effort may slow them."""
        profiles = self._profiles(seen)
        if self.effort > DEFAULT_EFFORT:
            return self._best_of(profiles, seen.changes)
        hasty = partial(self._best_of, profiles, seen.changes, _SMALL_HASTE)
        if any(has_weights(self.model, profile) for profile in profiles):
            return hasty()
        if self._is_mask(seen):
            is_intricate = seen.changes > _SMALL_MASK_CHANGES
            return self._best_of(profiles, seen.changes, _MOST_HASTE) if is_intricate else hasty()
        if seen.pixels < _FEWEST_WEBP_PIXELS or not fits_webp(self.samples[0]):
            is_grey = self.samples.shape[3] == 1 and seen.pixels < _FEWEST_WEBP_PIXELS
            is_busy = is_grey or seen.changes > _THUMBNAIL_CHANGES * seen.pixels
            is_photo = is_busy and seen.colours > FEW_LEVELS
            return None if is_photo else hasty()
        choice = hasty() if seen.changes < _ICON_DECISIONS else None
        return choice if choice and choice.decisions <= _ICON_DECISIONS else self._as_webp(seen)

    def _as_mixed(self, seen: Survey, photos: np.ndarray) -> Choice | None:
        """None if little beside the photographs repeats, as with one on a plain ground."""
        if 100 * seen.blocks.repeats[~photos].sum() < seen.blocks.fresh[photos].sum():
            return None
        parts = Parts(photos, self.samples.shape, self.holes)
        graphics = self._replace(holes=parts.graphics_holes)._as_graphics(seen.outside(photos))
        coded_map = Chooser(photos[None, :, :, None])._best_of([Profile.BILEVEL], 0)
        if graphics is None or coded_map is None:
            return None
        own = self._replace(samples=self.samples[parts.window], holes=parts.samples_holes)
        samples = own.as_samples()
        streams = [choice.data[1:] for choice in (coded_map, graphics, samples)]
        return graphics._replace(
            data=bytes([Method.MIXED]) + join_parts(streams),
            uses_model=graphics.uses_model or samples.uses_model,
        )

    def _as_graphics(self, seen: Survey) -> Choice | None:
        """None if a trial shows that it would not pay."""
        profiles = self._profiles(seen)
        if seen.changes > max(_BUSY_SHARE * seen.pixels, 2 * _TRIAL_CHANGES):
            band, changes = self._band(seen)
            trial = band._best_of(profiles, changes)
            if not trial or self._price(trial, seen) > len(band.as_samples().data):
                return None
        return self._best_of(profiles, seen.changes)

    def _band(self, seen: Survey) -> tuple["Chooser", int]:
        """Rows around the middle one of the changes, and how many changes they hold."""
        by_row = seen.blocks.changes.sum(axis=1)
        wanted = min(_TRIAL_SHARE * seen.changes, _TRIAL_CHANGES)
        ends = (seen.changes + np.array([-wanted, wanted])) / 2
        first, last = by_row.cumsum().searchsorted(ends)
        rows = slice(first * BLOCK, (last + 1) * BLOCK)
        holes = None if self.holes is None else self.holes[:, rows]
        band = self._replace(samples=self.samples[:, rows], holes=holes)
        return band, int(by_row[first : last + 1].sum())

    def _profiles(self, seen: Survey) -> list[Profile]:
        """Those worth a trial, the quickest first."""
        if seen.colours <= 2:
            is_scan = len(self.samples) == 1 and seen.changes > _SCAN_CHANGES
            is_settled = is_scan or not seen.changes
            return [Profile.BILEVEL] if is_settled else [Profile.BILEVEL, Profile.LABELS]
        has_long_edges = seen.colours <= max(FEW_LEVELS, seen.changes // 8)
        if has_long_edges and (seen.colours < MANY_COLOURS or self.samples.shape[3] == 1):
            return [Profile.LABELS, Profile.COLOURS]
        return [Profile.COLOURS]

    def _best_of(
        self, profiles: list[Profile], changes: int, haste: int | None = None
    ) -> Choice | None:
        """Each way is given only the room in which it would beat the best so far."""
        ways: list[tuple[Profile, Model | None]] = [(profile, None) for profile in profiles]
        ways += [(profile, self.model) for profile in profiles if has_weights(self.model, profile)]
        best, least = None, _COLOURS_TOLL * self.samples.nbytes + _SPARE_BYTES
        for profile, model in ways:
            factor = _COLOURS_TOLL if profile == Profile.COLOURS else 1
            toll = _NAMING_BYTES if model else 0
            size = table_size(profile, changes, self.effort > DEFAULT_EFFORT)
            setup = profile, size, haste or _HASTES[self.effort], model
            room = math.ceil((least - toll) / factor) - 1
            if coded := encode_graphics(self.samples, self.holes, *setup, room, self.threads):
                data = bytes([Method.GRAPHICS]) + coded.data
                best = Choice(data, profile, coded.decisions, bool(model))
                least = len(coded.data) * factor + toll
        return best


def _pieces(length: int, count: int, side: int) -> np.ndarray:
    """The indices of so many runs, spread evenly and in step with a network's period."""
    if length <= 2 * count * side:
        return np.arange(min(length, count * side))
    starts = (2 * np.arange(count) + 1) * length // (2 * count) - side // 2
    return (starts[:, None] // USUAL_PERIOD * USUAL_PERIOD + np.arange(side)).ravel()
