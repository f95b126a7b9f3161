"""Choose between the coders of samples and of graphics. A decoder depends on none of this.

A glance sends most photographs and measurements straight to the coder of samples. The rest are
surveyed, and a trial on a band of rows settles what the survey leaves open.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from imgcomp.coders.exact.methods import Method, Parts
from imgcomp.coders.graphics.picture import encode_graphics, has_weights
from imgcomp.coders.graphics.state import Profile
from imgcomp.coders.graphics.survey import (
    BLOCK,
    FEW_LEVELS,
    Survey,
    find_photos,
    looks_like_graphics,
    survey,
)
from imgcomp.coders.graphics.tile import table_size
from imgcomp.coders.samples import encode_samples
from imgcomp.coders.webp import encode_webp, fits_webp
from imgcomp.formats.fields import join_parts
from imgcomp.formats.model import ID_BYTES, Model
from imgcomp.options import DEFAULT_EFFORT

_TRIAL_CHANGES = 8000  # in the band
_BUSY_SHARE = 0.15  # of pixels that change. Graphics beyond it are slow, so they need a trial.
_SPARSE_SAMPLES_PER_BYTE = 64  # prediction never matches graphics that come out so small
_COLOURS_TOLL = 1.05  # that profile is the slowest, so it must be this much better
_DECISIONS_PER_BYTE = 200  # graphics must save a byte for so many, unless they are few
_FEW_DECISIONS = 20_000
_ICON_PIXELS = range(32 * 32, 128 * 128 + 1)
_ICON_DECISIONS = 2500  # with more, an icon takes longer to read than WebP would


class Choice(NamedTuple):
    data: bytes  # from the method's byte on
    decisions: int = 0
    uses_model: bool = False


@dataclass(frozen=True)
class Chooser:
    samples: np.ndarray
    holes: np.ndarray | None
    bound: int
    model: Model | None
    effort: int
    threads: int

    def best(self) -> Choice:
        if not looks_like_graphics(self.samples):
            return self.as_samples()
        seen = survey(self.samples)
        photos = find_photos(seen)
        if not photos.any():
            graphics = self._as_graphics(seen)
        elif self.effort == 1:
            graphics = self._as_webp()
        else:
            graphics = self._as_mixed(seen, photos)
        if graphics is None:
            return self.as_samples()
        is_sparse = len(graphics.data) * _SPARSE_SAMPLES_PER_BYTE < self.samples.size
        if is_sparse and not self.bound:
            return graphics
        return min(self.as_samples(), graphics, key=lambda choice: self._price(choice, seen))

    def _price(self, choice: Choice, seen: Survey) -> float:
        """Bytes, and something for the time that many levels of noise take as graphics."""
        is_cheap = seen.colours <= FEW_LEVELS or choice.decisions <= _FEW_DECISIONS
        if is_cheap or self.effort > DEFAULT_EFFORT:
            return len(choice.data)
        return len(choice.data) + choice.decisions / _DECISIONS_PER_BYTE

    def as_samples(self) -> Choice:
        data = encode_samples(self.samples, self.holes, self.bound, self.effort, self.threads)
        return Choice(bytes([Method.SAMPLES]) + data)

    def _as_webp(self) -> Choice | None:
        if not fits_webp(self.samples[0]):
            return None
        return Choice(bytes([Method.WEBP]) + join_parts(list(map(encode_webp, self.samples))))

    def _as_mixed(self, seen: Survey, photos: np.ndarray) -> Choice | None:
        """None if little beside the photographs repeats, as with one on a plain ground."""
        if 100 * seen.repeats[~photos].sum() < seen.fresh[photos].sum():
            return None
        parts = Parts(photos, self.samples.shape, self.holes)
        rest = seen._replace(changes=seen.changes * ~photos)
        if not (graphics := replace(self, holes=parts.graphics_holes)._as_graphics(rest, False)):
            return None
        blocks = Chooser(photos[None, :, :, None], None, 0, None, self.effort, 1)
        coded_map = blocks._under(Profile.BILEVEL, photos.size // 8, None, photos.size + 64)
        if coded_map is None:
            return None
        own = replace(self, samples=self.samples[parts.window], holes=parts.samples_holes)
        streams = [choice.data[1:] for choice in (coded_map, graphics, own.as_samples())]
        return graphics._replace(data=bytes([Method.MIXED]) + join_parts(streams))

    def _as_graphics(self, seen: Survey, may_be_webp: bool = True) -> Choice | None:
        """None if a trial shows that it would not pay."""
        changes, profiles = int(seen.changes.sum()), _profiles(self.samples, seen)
        may_be_webp &= fits_webp(self.samples[0])
        if (
            may_be_webp
            and self.effort == 1
            and Profile.BILEVEL not in profiles
            and seen.colours > FEW_LEVELS
        ):
            return self._as_webp()
        is_busy = changes > _BUSY_SHARE * seen.pixels
        if changes > 3 * _TRIAL_CHANGES and (is_busy or len(profiles) > 1):
            band, own_changes = self._band(seen)
            profile, trial = band._best_of(profiles, own_changes)
            if not trial or (is_busy and self._price(trial, seen) > len(band.as_samples().data)):
                return None
            profiles = [profile]
        profile, choice = self._best_of(profiles, changes)
        if choice and has_weights(self.model, profile):
            room = len(choice.data) - ID_BYTES - 4  # what naming the model may cost
            choice = self._under(profile, changes, self.model, room) or choice
        is_icon = seen.pixels in _ICON_PIXELS and self.effort <= DEFAULT_EFFORT
        is_slow = choice and choice.decisions > _ICON_DECISIONS and not choice.uses_model
        if may_be_webp and is_icon and is_slow and profile == Profile.COLOURS:
            return self._as_webp()
        return choice

    def _best_of(self, profiles: list[Profile], changes: int) -> tuple[Profile, Choice | None]:
        best: tuple[Profile, Choice | None] = profiles[0], None
        room = self.samples.nbytes + 8
        for profile in profiles:
            toll = _COLOURS_TOLL if profile == Profile.COLOURS and best[1] else 1
            if choice := self._under(profile, changes, None, int(room / toll)):
                best, room = (profile, choice), len(choice.data) - 2
        return best

    def _under(
        self, profile: Profile, changes: int, model: Model | None, room: int
    ) -> Choice | None:
        size = table_size(profile, changes, self.effort > DEFAULT_EFFORT)
        coded = encode_graphics(self.samples, self.holes, profile, size, model, room, self.threads)
        return coded and Choice(bytes([Method.GRAPHICS]) + coded.data, coded.decisions, bool(model))

    def _band(self, seen: Survey) -> tuple["Chooser", int]:
        """Rows around the middle one of the changes, and how many changes they hold."""
        so_far = seen.changes.sum(axis=1).cumsum()
        first, last = so_far.searchsorted((so_far[-1] + np.array([-1, 1]) * _TRIAL_CHANGES) // 2)
        rows = slice(first * BLOCK, (last + 1) * BLOCK)
        holes = None if self.holes is None else self.holes[:, rows]
        band = replace(self, samples=self.samples[:, rows], holes=holes)
        return band, int(seen.changes[first : last + 1].sum())


def _profiles(samples: np.ndarray, seen: Survey) -> list[Profile]:
    """Those worth a trial, the quickest first."""
    if seen.colours <= 2:
        return [Profile.BILEVEL, Profile.LABELS]
    if seen.colours <= 256 or samples.shape[3] == 1:
        return [Profile.LABELS, Profile.COLOURS]
    return [Profile.COLOURS]
