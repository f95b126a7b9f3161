"""A model or a peer, set to work on one image."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import NamedTuple, TypeVar

import numpy as np

from imgcomp.analysis.evaluation.clock import timed
from imgcomp.analysis.evaluation.curves import Point
from imgcomp.analysis.evaluation.peers import Peer
from imgcomp.api.container import Container, Decoding
from imgcomp.channels import Channels
from imgcomp.errors import TargetError
from imgcomp.formats.groups import is_coded_directly
from imgcomp.formats.layout import Layout
from imgcomp.formats.model import Model
from imgcomp.options import EncodeOptions
from imgcomp.pipeline.distortion import compare
from imgcomp.pipeline.pages import encode_pages
from imgcomp.pipeline.rate_control import Trial, just_meet

Coded = TypeVar("Coded")

_QUALITIES = (0, 14, 28, 42, 56, 70, 85, 100)
_DB_OVER_SETTINGS, _LOG_SIZE_OVER_SETTINGS = 30.0, 5.0  # roughly, from a peer's first to its last
_EXACT_MARGIN = 50.0


class Subject(NamedTuple):
    pages: list[np.ndarray]
    layout: Layout
    channels: Channels
    peak: float | None = None

    def corner(self, side: int) -> "Subject":
        page = np.ascontiguousarray(self.pages[0][:side, :side])
        return self._replace(pages=[page], layout=Layout(page.shape, page.dtype))


class Outcome(NamedTuple):
    point: Point
    pages: list[np.ndarray]


class Contender(ABC):
    """Raises TargetError for what is out of its reach."""

    subject: Subject

    @abstractmethod
    def at_target(self, options: EncodeOptions) -> Outcome: ...

    @abstractmethod
    def at_setting(self, setting: int) -> Outcome: ...

    @property
    @abstractmethod
    def ladder(self) -> tuple[int, ...]: ...

    def _measure(
        self,
        encode: Callable[[], Coded],
        size: Callable[[Coded], int],
        decode: Callable[[Coded], list[np.ndarray]],
    ) -> Outcome:
        coded, encode_seconds = timed(encode)
        pages, decode_seconds = timed(partial(decode, coded))
        against = partial(compare, channels=self.subject.channels, peak=self.subject.peak)
        total = reduce(add, map(against, self.subject.pages, pages))
        quality = total.psnr, total.max_error, total.peak
        return Outcome(Point(size(coded), *quality, encode_seconds, decode_seconds), pages)


class ModelContender(Contender):
    def __init__(self, model: Model, options: EncodeOptions, subject: Subject) -> None:
        self._model, self._options, self.subject = model, options, subject

    @property
    def ladder(self) -> tuple[int, ...]:
        return _QUALITIES

    def at_setting(self, setting: int) -> Outcome:
        others = {"psnr": None, "bpp": None, "ratio": None, "max_error": None, "lossless": False}
        return self.at_target(replace(self._options, quality=setting, **others))  # type: ignore[arg-type]

    def at_target(self, options: EncodeOptions) -> Outcome:
        pages, layout, channels, _ = self.subject
        return self._measure(
            lambda: encode_pages(pages, layout, self._model, options, channels=channels),
            len,
            lambda data: list(
                Container.from_bytes(data).pages(Decoding(self._model, 1, layout.raw_bytes))
            ),
        )


class PeerContender(Contender):
    """Each page's colour is one file, each other channel another, and alpha a lossless one."""

    def __init__(self, peer: Peer, subject: Subject) -> None:
        self._peer, self.subject = peer, subject
        pages, layout, channels, _ = subject
        if not is_coded_directly(layout.dtype):
            raise TargetError(f"{peer.title} is not compared on {layout.dtype}")
        self._offset = min(0, *(int(page.min()) for page in pages))
        self._parts: list[slice | int] = [slice(3)] * channels.colour
        self._parts += range(3 * channels.colour, layout.channels)
        self._alpha = layout.channels - 1 if channels.alpha else None
        span = max(int(page.max()) for page in pages) - self._offset
        self._bits = max(span.bit_length(), 8)
        if self._bits > peer.most_bits:
            raise TargetError(f"{peer.title} holds {peer.most_bits} bits, not {self._bits}")
        if max(layout.height, layout.width) > peer.longest_side:
            raise TargetError(f"{peer.title} holds at most {peer.longest_side:,} pixels a side")
        if channels.alpha and peer.encode_exact is None:
            raise TargetError(f"{peer.title} cannot keep alpha")
        unsigned = np.uint8 if self._bits == 8 else np.uint16
        self._samples = [
            [(page[..., part] - np.int32(self._offset)).astype(unsigned) for part in self._parts]
            for page in pages
        ]

    @property
    def ladder(self) -> tuple[int, ...]:
        is_deep = self.subject.layout.dtype != np.uint8
        return (is_deep and self._peer.deep_ladder) or self._peer.ladder

    def at_setting(self, setting: int | None) -> Outcome:
        """None is lossless."""
        try:
            return self._measure(
                partial(self._encode, setting),
                lambda pages: sum(len(file) for files in pages for file in files),
                lambda pages: list(map(self._decode, pages)),
            )
        except (RuntimeError, ValueError, OSError) as error:
            raise TargetError(f"{self._peer.title} cannot code it: {error}") from error

    def at_target(self, options: EncodeOptions) -> Outcome:
        title, layout = self._peer.title, self.subject.layout
        if options.error_bound:
            raise TargetError(f"{title} cannot bound the error")
        if options.error_bound == 0:
            if self._peer.encode_exact and not (exact := self.at_setting(None)).point.max_error:
                return exact
            raise TargetError(f"{title} cannot keep it exact")
        if (floor := options.psnr) is not None:
            is_met, best = self._search(
                lambda point: _EXACT_MARGIN if point.psnr is None else point.psnr - floor,
                _DB_OVER_SETTINGS,
                tolerance=0.05,
            )
            shortfall = f"{title} reaches {best.point.psnr or 0:.2f} dB at best, not {floor:g}"
        else:
            cap = (
                layout.raw_bytes / options.ratio
                if options.ratio
                else (options.bpp or 0) * layout.pixels / 8
            )
            is_met, best = self._search(
                lambda point: math.log(max(cap, 0.5) / point.bytes),
                -_LOG_SIZE_OVER_SETTINGS,
                tolerance=0.01,
            )
            shortfall = (
                f"{title} takes at least {best.point.bytes:,} bytes, "
                f"and the target allows {int(cap):,}"
            )
        if not is_met:
            raise TargetError(shortfall)
        return best

    def _search(
        self, margin: Callable[[Point], float], whole_change: float, tolerance: float
    ) -> tuple[bool, Outcome]:
        """Whether the target is met; the best outcome that meets it, or else the nearest."""

        def attempt(setting: int) -> Trial:
            return Trial(setting, margin(self.at_setting(setting).point), b"")

        def rank(outcome: Outcome) -> tuple[float, float]:
            point, is_floor = outcome.point, whole_change > 0
            return min(margin(point), 0), -point.bytes if is_floor else point.psnr or math.inf

        def search(run: range) -> Trial:
            expected = (np.arange(len(run)) / len(run) - 0.5) * abs(whole_change)
            return just_meet(attempt, run if whole_change > 0 else run[::-1], expected, tolerance)

        trials = map(search, self._peer.settings)
        best = max((self.at_setting(trial.setting) for trial in trials), key=rank)
        return margin(best.point) >= 0, best

    def _encode(self, setting: int | None) -> list[list[bytes]]:
        def encode(part: slice | int, samples: np.ndarray) -> bytes:
            if setting is not None and part != self._alpha:
                return self._peer.encode(samples, self._bits, setting)
            assert self._peer.encode_exact is not None
            return self._peer.encode_exact(samples, self._bits)

        return [list(map(encode, self._parts, page)) for page in self._samples]

    def _decode(self, files: list[bytes]) -> np.ndarray:
        layout = self.subject.layout
        planes = []
        for part, file in zip(self._parts, files, strict=True):
            samples = self._peer.decode(file).reshape(layout.height, layout.width, -1)
            planes.append(samples if isinstance(part, slice) else samples[..., :1])
        page = planes[0] if len(planes) == 1 else np.dstack(planes)
        if page.dtype == layout.dtype:
            return page
        highest = 1 if layout.dtype == bool else np.iinfo(layout.dtype).max
        return np.minimum(page + np.int64(self._offset), highest).astype(layout.dtype)
