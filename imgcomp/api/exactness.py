"""What stays exact although loss was asked for. The command and the file plugins share it."""

import warnings
from collections.abc import Iterable
from enum import StrEnum

from imgcomp.api.container import Decoding
from imgcomp.api.measuring import checked
from imgcomp.api.recipe import Recipe
from imgcomp.channels import Channels
from imgcomp.errors import TargetError
from imgcomp.formats.container import Section, Sections
from imgcomp.formats.layout import PICTURE_TYPES, Layout
from imgcomp.formats.page import Page
from imgcomp.images import SourceImage
from imgcomp.options import EncodeOptions, bears_loss
from imgcomp.pipeline.codes import find_codes
from imgcomp.pipeline.mosaic import stand_in
from imgcomp.pipeline.pages import size_cap

LEAST_SAVING = 0.25
_NARROWEST_FIELD = 16  # boxes and key points lie in `.npy` files beside their pictures
_FAINT_SPAN = 32  # the default quality's step would wipe out a channel that varies by less


class Reason(StrEnum):
    DEEP = "samples other than uint8 stay exact unless a target is given"
    EXACT_TYPE = "samples of its type always stay exact"
    WHOLE = "a bound under 1 lets no integer change"
    CODES = "it looks like labels, or has very few levels"
    TABLE = "it is so narrow that it may be a table of numbers"
    LISTED = "it matches `lossless_for`"
    SMALL_SAVING = f"loss would save under {LEAST_SAVING:.0%}"
    HIDDEN_FORMAT = "its name does not show its format"
    SIDECAR = "with loss it would be renamed, and parted from its sidecar"
    NAME_TAKEN = "with loss it would be renamed, and take the name of another file"
    NAME_LONG = "with loss it would be renamed, and its name would be too long"
    SMALLEST = "the source is its smallest exact form"
    UNCODED = "coding its samples would not make it smaller"
    RESERVED_NAME = "its name is that of one of imgcomp's own files"


class CodeFinder:
    """Gives the channels of a page that hold labels. Asking about one page twice costs nothing."""

    def __init__(self, channels: Channels, options: EncodeOptions) -> None:
        self._channels = channels
        self._least_span = 0 if options.has_target else _FAINT_SPAN
        self._page: Page | None = None
        self._found: frozenset[int] = frozenset()

    def __call__(self, page: Page) -> frozenset[int]:
        if page is not self._page:
            found = find_codes(stand_in(page), self._channels, self._least_span)
            self._found = found | self._channels.codes
            self._page = page
        return self._found


def reason_to_stay_exact(
    image: SourceImage, pages: Iterable[Page], options: EncodeOptions, codes_of: CodeFinder
) -> str | None:
    """What the image itself says. Of a stack that holds only some labels, the rest bears loss."""
    if options.bound_for(image.dtype) == 0:
        if not bears_loss(image.dtype):
            return Reason.EXACT_TYPE
        return Reason.WHOLE if options.max_error else Reason.DEEP
    if image.codes is not None:
        return image.codes
    is_narrow = min(image.height, image.width) < _NARROWEST_FIELD
    if is_narrow and image.dtype not in PICTURE_TYPES and options.max_error is None:
        return Reason.TABLE
    count = image.channel_count - image.channels.alpha
    return Reason.CODES if all(len(codes_of(page)) == count for page in pages) else None


def encode_sparing_codes(
    image: SourceImage, recipe: Recipe, threads: int, sections: Sections | None
) -> bytes:
    """A container for pixels that have no file behind them."""
    if recipe.options.resize is not None:
        image, sections = _resized_or_warned(image, recipe.options, sections or {})
    assert image.layout is not None
    options, pages = recipe.options, list(image.pages())
    codes_of = CodeFinder(image.channels, options) if recipe.allows_loss else None
    reason = codes_of and reason_to_stay_exact(image, pages, options, codes_of)
    data = (recipe.without_loss() if reason else recipe).encode_pages(
        pages,
        image.layout,
        image.channels,
        threads,
        sections=sections,
        find_codes=None if reason else codes_of,
    )
    if reason:
        check_size_target(len(data), image.layout, options, reason)
    return checked(data, pages, image.channels, Decoding(recipe.model, threads, recipe.max_pixels))


def _resized_or_warned(
    image: SourceImage, options: EncodeOptions, sections: Sections
) -> tuple[SourceImage, Sections]:
    from imgcomp.api.resizing import Resized, is_too_large, resized  # these wait for Pillow

    if not is_too_large(image, options):
        return image, sections
    if not isinstance(small := resized(image, options), Resized):
        warnings.warn(f"the image was not resized: {small}", stacklevel=4)
        return image, sections
    changed = {Section.RESIZING: small.resizing.to_bytes()}
    if Section.SOURCE in sections and image.description.records:
        changed[Section.SOURCE] = small.image.description.to_bytes()
    return small.image, {**sections, **changed}


def loss_pays(lossy_bytes: int, exact_bytes: int) -> bool:
    return lossy_bytes <= (1 - LEAST_SAVING) * exact_bytes


def check_size_target(size: int, layout: Layout | None, options: EncodeOptions, why: str) -> None:
    """For a file of `size` bytes that stayed exact. With no layout, it cannot be held to a rate."""
    if options.bpp is None and options.ratio is None:
        return
    if layout is None or size > (size_cap(options, layout) or 0):
        raise TargetError(
            f"it must stay exact ({why}), and its {size:,} bytes miss the size target"
        )
