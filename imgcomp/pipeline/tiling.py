"""Choose the tiles that a stack is cut into."""

from imgcomp.coders.graphics.survey import find_photos, survey_graphics
from imgcomp.formats.grid import LONGEST_RUN, Grid
from imgcomp.formats.layout import Layout
from imgcomp.formats.page import Page
from imgcomp.pipeline.mosaic import mosaic

_MOST_WHOLE_PIXELS = 14_000_000  # above most cameras' photographs
_MOST_WHOLE_BYTES = 64 << 20
_SIDE = 768  # the four tiles under a small crop are then 2.4% of 100 megapixels
# The coder of graphics learns fonts and shapes anew in each tile. Beyond the size of a scanned
# sheet, quick regions are worth more than the few percent that this costs.
_DRAWN_SIDE, _MOST_DRAWN_PIXELS, _MOST_PHOTO_SHARE = 4096, 64_000_000, 0.05
_NARROWER_SIDES = 512, 256, 128, 64, 32, 16  # for pixels of many bands
_SIDE_GRAIN = 256  # that of most sources' own tiles
_MOST_TILE_BYTES = 32 << 20
# A run decodes on one thread and a stack on all, so shorter runs keep one page of many cheap.
_LONG_STACK, _SHORT_RUN, _SMALL_PAGE_PIXELS = 256, 4, 64 * 64
_LOSSY_RUN_PIXELS = 1 << 16  # lossy pages share a tile only to share the cost of its frame


def plan_grid(layout: Layout, first: Page, *, is_lossy: bool) -> Grid:
    """`first` is the first page, of which only a large one is looked at."""
    height, width, channels = layout.page_shape
    pixel_bytes = channels * layout.dtype.itemsize
    pixels = height * width
    if pixels <= _MOST_WHOLE_PIXELS and pixels * pixel_bytes <= _MOST_WHOLE_BYTES:
        if layout.pages == 1:
            return Grid(layout, 1, height, width)
        is_long = layout.pages >= _LONG_STACK and pixels >= _SMALL_PAGE_PIXELS
        run = min(_SHORT_RUN if is_long else LONGEST_RUN, layout.pages)
        run = min(run, _LOSSY_RUN_PIXELS // pixels) if is_lossy else run
        return Grid.of_pages(layout, max(min(run, _MOST_TILE_BYTES // (pixels * pixel_bytes)), 1))
    sides = _SIDE, *_NARROWER_SIDES
    side = next((side for side in sides if side**2 * pixel_bytes <= _MOST_TILE_BYTES), sides[-1])
    if not is_lossy and pixels <= _MOST_DRAWN_PIXELS and _is_drawn(first):
        side = _DRAWN_SIDE

    def along(length: int, breadth: int) -> int:
        """On a narrow page a tile is longer, so that it still has its share of pixels."""
        return min(max(side**2 // breadth // _SIDE_GRAIN * _SIDE_GRAIN, side), length)

    return Grid(layout, 1, along(height, width), along(width, height))


def _is_drawn(page: Page) -> bool:
    """Whether it is a screenshot, a bilevel scan or a mask, with hardly a photograph in it."""
    if page.dtype.kind not in "biu" or page.shape[2] * page.dtype.itemsize > 4:
        return False
    if (sample := mosaic(page, 1)) is None or not (seen := survey_graphics(sample[None])):
        return False
    return bool(find_photos(seen).mean() < _MOST_PHOTO_SHARE)
