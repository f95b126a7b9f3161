"""The options of training and encoding, checked once for the command line and the library."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from imgcomp.errors import OptionError

if TYPE_CHECKING:
    import numpy as np

BLOCK_METHODS = ("pca", "gha", "kmeans", "som", "autoencoder")
METHODS = ("mixture", *BLOCK_METHODS)
DEFAULT_METHOD = "mixture"
TUNINGS = ("psnr", "perceptual")
VARIANTS = ("linear", "denoising", "contractive", "variational")
DEVICES = ("auto", "cpu", "cuda")
AUTO = "auto"
DEFAULT_QUALITY = 70
DEFAULT_EFFORT = 3
DEFAULT_BLOCK_SIZE = 8
DEFAULT_MAX_PIXELS = 10**9
MAX_CODEBOOK_SIZE = 4096
AXIS_LETTERS = "TZCYX"
MAX_AXES = 32
LOSSY_TYPES = (
    "uint8",
    "uint16",
    "int16",
    "int8",
    "uint32",
    "int32",
    "float32",
)  # others stay exact

_HUGE = 2**129  # beyond the range of any sample that bears loss
_LONGEST_SIDE = 1 << 30
_TARGETS = ("quality", "psnr", "bpp", "ratio", "max_error", "lossless")
_METHODS_THAT_TAKE = {
    "components": ("pca", "gha", "autoencoder"),
    "codebook_size": ("kmeans", "som"),
    "block_size": BLOCK_METHODS,
    "variant": ("autoencoder",),
    "epochs": ("mixture", "gha", "kmeans", "som", "autoencoder"),
    "learning_rate": ("mixture", "gha", "som", "autoencoder"),
    "fixed_rate": BLOCK_METHODS,
    "effort": ("mixture",),
    "tune": ("mixture",),
}


@dataclass(frozen=True)
class TrainOptions:
    """What to learn. None leaves the choice to the method."""

    method: str = DEFAULT_METHOD
    components: int | float | None = None  # below 1, the share of the variance to keep
    codebook_size: int | str | None = None  # or AUTO
    block_size: int | None = None
    variant: str | None = None
    epochs: int | None = None
    learning_rate: float | None = None
    seed: int = 0
    device: str = AUTO
    axes: str | None = None  # of arrays and `.npy` files
    lossless: bool = False  # a model for exact coding, to which `method` does not apply
    max_error: float | None = None  # the same, but best for coding within this bound

    def __post_init__(self) -> None:
        _check_choice("method", self.method, METHODS)
        EncodeOptions(lossless=self.lossless, max_error=self.max_error)  # checks them
        if self.is_exact and self.method != DEFAULT_METHOD:
            raise OptionError("`method` picks a lossy model, unlike `lossless` and `max_error`")
        _check_applies(self, self.method)
        check_whole("block_size", self.block_size, 4, 32)
        area = (self.block_size or DEFAULT_BLOCK_SIZE) ** 2
        if not _is_within(self.components, Real, math.ulp(0), math.nextafter(1, 0)):
            check_whole("components", self.components, 1, area, ", or a share below 1")
        if self.codebook_size != AUTO:
            check_whole("codebook_size", self.codebook_size, 2, MAX_CODEBOOK_SIZE, f", or {AUTO}")
        if self.variant is not None:
            _check_choice("variant", self.variant, VARIANTS)
        _check_choice("device", self.device, DEVICES)
        object.__setattr__(self, "axes", _checked_axes(self.axes))
        check_whole("epochs", self.epochs, 1, 10**6)
        check_whole("seed", self.seed, 0, 2**63 - 1)
        check_positive("learning_rate", self.learning_rate, 1)

    @property
    def is_exact(self) -> bool:
        return self.lossless or self.max_error is not None


@dataclass(frozen=True)
class EncodeOptions:
    """How to encode. `api.recipe` decides what no target means, and sets `lossless` if exact."""

    quality: float | None = None
    psnr: float | None = None
    bpp: float | None = None
    ratio: float | None = None
    max_error: float | None = None
    lossless: bool = False
    fixed_rate: bool = False
    effort: int | None = None
    tune: str | None = None
    peak: float | None = None
    nodata: float | None = None
    axes: str | None = None  # of arrays and `.npy` files
    resize: int | None = None  # the longest side that a picture may keep
    embed_model: bool = False
    device: str = AUTO

    def __post_init__(self) -> None:
        targets = [_keyword(name) for name in _TARGETS if _is_given(getattr(self, name))]
        if len(targets) > 1:
            raise OptionError(f"give one target, not {' and '.join(targets)}")
        if self.quality is not None and not _is_within(self.quality, Real, 0, 100):
            raise OptionError(f"`quality` must be from 0 to 100, not {self.quality!r}")
        for name in ("psnr", "bpp", "ratio"):
            check_positive(name, getattr(self, name), 10**9)
        for name in ("max_error", "peak", "nodata"):
            object.__setattr__(self, name, _plain_number(name, getattr(self, name)))
        if self.max_error is not None and not 0 <= self.max_error < math.inf:
            raise OptionError(f"`max_error` must be finite and at least 0, not {self.max_error}")
        if self.peak is not None and not 0 < self.peak < _HUGE:
            raise OptionError(
                f"`peak` must be above 0 and within a sample's range, not {self.peak}"
            )
        object.__setattr__(self, "axes", _checked_axes(self.axes))
        check_whole("effort", self.effort, 1, 5)
        check_whole("resize", self.resize, 1, _LONGEST_SIDE)
        object.__setattr__(self, "resize", self.resize and int(self.resize))
        if self.tune is not None:
            _check_choice("tune", self.tune, TUNINGS)
        _check_choice("device", self.device, DEVICES)
        if self.fixed_rate and self.error_bound is not None:
            raise OptionError(f"`fixed_rate` cannot promise {targets[0]}")

    @property
    def error_bound(self) -> float | None:
        """The limit on every sample's error, if one was asked for."""
        return 0 if self.lossless else self.max_error

    @property
    def targets_size(self) -> bool:
        return self.bpp is not None or self.ratio is not None or self.fixed_rate

    @property
    def has_target(self) -> bool:
        return self.targets_size or (self.quality, self.psnr, self.error_bound) != (None,) * 3

    def bound_for(self, dtype: "np.dtype") -> float | None:
        """The limit that applies. All samples but uint8 are measurements, so exact by default."""
        if not bears_loss(dtype):
            return 0
        if (bound := self.error_bound) is None:
            return None if dtype.char == "B" or self.has_target else 0
        return bound if dtype.kind == "f" else min(int(bound), 256 ** max(dtype.itemsize, 2) - 1)

    def check_method(self, method: str) -> None:
        _check_applies(self, method)


OPTION_NAMES = frozenset(field.name for field in (*fields(TrainOptions), *fields(EncodeOptions)))


@cache
def bears_loss(dtype: "np.dtype") -> bool:
    return dtype.name in LOSSY_TYPES  # numpy takes microseconds to spell a name


def train_options(given: Mapping[str, Any]) -> TrainOptions:
    _check_known(given, _names(TrainOptions))
    return TrainOptions(**given)


def encode_options(given: Mapping[str, Any]) -> tuple[EncodeOptions, TrainOptions | None]:
    """Split `encode`'s options into its own and, with `method`, those for learning from the image.

    Options that are None count as not given.
    """
    _check_known(given, OPTION_NAMES)
    given = {name: value for name, value in given.items() if value is not None}
    learning = {name: given[name] for name in sorted(given.keys() - _names(EncodeOptions))}
    options = EncodeOptions(**{name: given[name] for name in given.keys() - learning.keys()})
    if not learning:
        return options, None
    if "method" not in learning:
        raise OptionError(f"{_keyword(next(iter(learning)))} needs `method`")
    training = TrainOptions(**learning, device=options.device)
    if options.error_bound is None:
        options.check_method(training.method)
    return options, training


def check_whole(name: str, value: object, low: int, high: int, or_else: str = "") -> None:
    if value is not None and not _is_within(value, Integral, low, high):
        raise OptionError(
            f"{_keyword(name)} must be a whole number from {low} to {high}{or_else}, not {value!r}"
        )


def axes_fault(axes: str) -> str | None:
    """Why these letters describe no array."""
    if not 0 < len(axes) <= MAX_AXES or not set(axes) <= set(AXIS_LETTERS):
        return f"needs a letter for each axis, from {', '.join(AXIS_LETTERS)}"
    if axes != "X" and (axes.count("Y"), axes.count("X")) != (1, 1):
        return "needs Y and X once each, or X alone"
    return None


def check_max_pixels(max_pixels: int) -> None:
    check_whole("max_pixels", max_pixels, 1, 2**62)


def check_positive(name: str, value: object, high: float) -> None:
    if value is not None and not _is_within(value, Real, math.ulp(0), high):
        raise OptionError(f"{_keyword(name)} must be above 0 and at most {high}, not {value!r}")


def _checked_axes(axes: object) -> str | None:
    if axes is None:
        return None
    if fault := axes_fault(letters := axes.upper() if isinstance(axes, str) else ""):
        raise OptionError(f"`axes` {fault}, as in ZYX or YXC; it cannot be {axes!r:.40}")
    return letters


def _plain_number(name: str, value: Any) -> float | None:
    """An int if it is whole, since the command line and GDAL give every number as a float."""
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Real):
        raise OptionError(f"{_keyword(name)} must be a number, not {value!r:.40}")
    number = float(min(max(value, -_HUGE), _HUGE) if isinstance(value, int) else value)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _is_within(value: Any, kind: type, low: float, high: float) -> bool:
    is_number = type(value) is int or (not isinstance(value, bool) and isinstance(value, kind))
    return is_number and low <= value <= high


def _check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise OptionError(f"{_keyword(name)} must be one of {', '.join(choices)}, not {value!r}")


def _check_applies(options: TrainOptions | EncodeOptions, method: str) -> None:
    if options.device == "cuda" and method not in BLOCK_METHODS:
        raise OptionError(
            f"`device='cuda'` does not apply to {method}, only to {', '.join(BLOCK_METHODS)}"
        )
    for name, methods in _METHODS_THAT_TAKE.items():
        if _is_given(getattr(options, name, None)) and method not in methods:
            raise OptionError(
                f"{_keyword(name)} does not apply to {method}, only to {', '.join(methods)}"
            )


def _check_known(given: Mapping[str, Any], known: frozenset[str]) -> None:
    if unknown := given.keys() - known:
        raise OptionError(f"unknown option {min(unknown)!r}")


@cache
def _names(options: type) -> frozenset[str]:
    return frozenset(field.name for field in fields(options))


def _is_given(value: object) -> bool:
    return value is not None and value is not False


def _keyword(name: str) -> str:
    """The command line turns an option in backticks into its flag."""
    return f"`{name}`"


@dataclass(frozen=True)
class Excerpt:
    """A part of an image to decode: a page, a (top, left, height, width) region, or both."""

    page: int | None = None
    region: Sequence[int] | None = None

    def __post_init__(self) -> None:
        if self.page is not None and not (isinstance(self.page, Integral) and self.page >= 0):
            raise OptionError(f"`page` must be a whole number, from 0, not {self.page!r}")
        region = self.region
        if region is not None and not (
            isinstance(region, Sequence)
            and len(region) == 4
            and all(isinstance(number, Integral) for number in region)
            and min(region[:2]) >= 0
            and min(region[2:]) > 0
        ):
            raise OptionError(
                "`region` takes four whole numbers: the top and the left, from 0, and then the "
                "height and the width, from 1"
            )

    def __bool__(self) -> bool:
        return self.page is not None or self.region is not None
