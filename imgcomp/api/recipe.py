"""What a user asks of encoding, and the one rule for whether that allows loss."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from imgcomp.channels import Channels
from imgcomp.devices import check_device
from imgcomp.errors import OptionError
from imgcomp.formats.blobs import Blob
from imgcomp.formats.builtin import mixture_id
from imgcomp.formats.container import Sections
from imgcomp.formats.inserts import Insert
from imgcomp.formats.layout import Layout
from imgcomp.formats.model import Model, check_model
from imgcomp.formats.page import Page
from imgcomp.formats.segments import Places
from imgcomp.options import (
    DEFAULT_EFFORT,
    DEFAULT_MAX_PIXELS,
    DEFAULT_METHOD,
    DEFAULT_QUALITY,
    EncodeOptions,
    TrainOptions,
    check_max_pixels,
    encode_options,
)

if TYPE_CHECKING:
    from imgcomp.pipeline.distortion import Distortion
    from imgcomp.pipeline.segments.section import Segmented

_FRACTIONS = ("quality", "psnr", "bpp", "ratio")  # 70 and 70.0 are the same work


def asks_for_loss(options: EncodeOptions, *, has_lossy_model: bool) -> bool:
    """Coding is exact unless this holds. A model that is still to be learned counts as one."""
    if options.error_bound is not None:
        return options.error_bound > 0
    return options.has_target or bool(options.tune or options.resize) or has_lossy_model


_check_method = lru_cache(64)(EncodeOptions.check_method)
_remembered = lru_cache(64, typed=True)(lambda **given: encode_options(given))


def _checked(given: Mapping[str, Any]) -> tuple[EncodeOptions, TrainOptions | None]:
    """Checking options takes a tenth of a thumbnail's encoding, and most calls repeat them."""
    try:
        return _remembered(**given)
    except TypeError:  # a value has no hash, and so is a mistake for which there is a message
        return encode_options(given)


@lru_cache(64)
def _exact(options: EncodeOptions) -> EncodeOptions:
    return replace(options, lossless=True, max_error=None)


@dataclass(frozen=True)
class Recipe:
    """All that decides the bytes of a container, besides the source.

    The command, the library and the plugins all make theirs with `of`.
    """

    options: EncodeOptions  # `lossless` is set unless loss was asked for
    training: TrainOptions | None = None  # learn from each image, and embed the result
    model: Model | None = None  # only if some file could use it
    strip: bool = False
    identical: bool = False
    lossless_for: tuple[str, ...] = ()
    max_pixels: int = DEFAULT_MAX_PIXELS

    @classmethod
    def of(
        cls,
        model: Model | None,
        given: Mapping[str, Any],
        *,
        strip: bool = False,
        identical: bool = False,
        lossless_for: Iterable[str] = (),
        max_pixels: int = DEFAULT_MAX_PIXELS,
    ) -> Self:
        """`given` holds options of encoding and, beside `method`, of training."""
        options, training = _checked(given)
        check_model(model)
        check_max_pixels(max_pixels)
        if model is not None and training is not None:
            raise OptionError("give `model` or `method`, not both")
        lossy_model = model if model is not None and model.is_lossy else None
        is_lossy = asks_for_loss(options, has_lossy_model=bool(lossy_model or training))
        if is_lossy and training is None:
            _check_method(options, lossy_model.method if lossy_model else DEFAULT_METHOD)
        if identical and (is_lossy or strip or options.resize):
            raise OptionError("`identical` keeps every byte, so it allows neither loss nor `strip`")
        if not is_lossy:
            options = _exact(options)
        if options.error_bound is not None:  # which needs no lossy model
            model, training = None if lossy_model else model, None
        recipe = cls(options, training, model, strip, identical, tuple(lossless_for), max_pixels)
        return recipe.embedding() if options.embed_model else recipe

    @property
    def allows_loss(self) -> bool:
        return not self.options.lossless

    @property
    def changes_pixels(self) -> bool:
        """Pages may be resized, and then coded exactly."""
        return self.allows_loss or self.options.resize is not None

    @property
    def exact_model(self) -> Model | None:
        return None if self.model is None or self.model.is_lossy else self.model

    @property
    def effort(self) -> int:
        return self.options.effort or DEFAULT_EFFORT

    @property
    def builtin_id(self) -> str | None:
        """That of the built-in mixture, if some file could use it."""
        is_lossy = self.options.error_bound is None and self.training is None
        has_own = self.model is not None and self.model.is_lossy
        return mixture_id(self.options.effort) if is_lossy and not has_own else None

    def embedding(self) -> Self:
        """For outputs that must stand alone. An exact model never repays a copy in each."""
        model = None if self.exact_model else self.model
        return replace(self, options=replace(self.options, embed_model=True), model=model)

    def without_loss(self) -> Self:
        return self._without_loss

    @cached_property
    def _without_loss(self) -> Self:
        options = EncodeOptions(lossless=True, effort=self.options.effort, axes=self.options.axes)
        return replace(self, options=options, training=None, model=self.exact_model)

    def at_full_size(self) -> Self:
        return replace(self, options=replace(self.options, resize=None))

    def with_quality_unsaid(self) -> Self | None:
        """Release 0.1.0 took the default quality unasked, and naming it resumes that work."""
        if self.options.quality != DEFAULT_QUALITY:
            return None
        return replace(self, options=replace(self.options, quality=None))

    @cached_property
    def summary(self) -> bytes:
        """Only what was given, so that a release with more options can resume this one's work."""
        values = (asdict(self.training) if self.training else {}) | asdict(self.options)
        values |= {name: float(values[name]) for name in _FRACTIONS if values[name] is not None}
        values |= {"model": self.model and self.model.id, "device": None}
        values |= {"strip": self.strip, "identical": self.identical}
        given = [pair for pair in values.items() if pair[1] is not None and pair[1] is not False]
        return repr(sorted(given)).encode()

    def encode_pages(
        self,
        pages: Iterable[Page],
        layout: Layout,
        channels: Channels,
        threads: int,
        *,
        sections: Sections | None = None,
        find_codes: Callable[[np.ndarray], frozenset[int]] | None = None,
        watch: "Callable[[Distortion], None] | None" = None,
    ) -> Blob:
        """A container of the pages as they are. `pipeline.pages` explains the arguments."""
        from imgcomp.pipeline.pages import encode_pages  # opening a file must not wait for numba

        check_device(self.options.device)
        learn = None
        if self.training is not None:
            from imgcomp.training import train_to_embed

            learn = partial(train_to_embed, options=self.training, threads=threads)
        return encode_pages(
            pages,
            layout,
            learn or self.model,
            self.options,
            channels=channels,
            sections=sections,
            find_codes=find_codes,
            threads=threads,
            watch=watch,
        )

    def encode_segments(
        self,
        data: Blob,
        threads: int,
        inserts: Sequence[Insert],
        places: Places = (),
        gzip_header: bytes = b"",
    ) -> "Segmented":
        """A file's bytes, but for those at `places`. `pipeline.segments` explains the arguments."""
        from imgcomp.pipeline.segments import encode_segments  # a PNG need not wait for its kernels

        return encode_segments(
            data,
            places,
            inserts,
            gzip_header=gzip_header,
            model=self.exact_model,
            effort=self.effort,
            threads=threads,
            max_pixels=self.max_pixels,
        )
