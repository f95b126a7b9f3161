"""A large page coded with loss, tile by tile, with one step for all."""

import sys
from dataclasses import replace
from functools import cached_property

import numpy as np

from imgcomp.channels import Channels, nodata_in
from imgcomp.coders.protocol import Coder
from imgcomp.formats.blobs import Blob
from imgcomp.formats.grid import Grid
from imgcomp.formats.layout import Layout
from imgcomp.formats.page import Page, windows
from imgcomp.formats.tiles import Head, TileWriter, read_tiles
from imgcomp.options import EncodeOptions
from imgcomp.pipeline.distortion import Distortion, compare, measured_samples, peak_of
from imgcomp.pipeline.lossy_page import lossy_page_encoder, used_ranges
from imgcomp.pipeline.mosaic import thinned
from imgcomp.pipeline.seams import Smoothing
from imgcomp.pipeline.tile_batches import map_tiles
from imgcomp.pipeline.tile_reader import TileReader
from imgcomp.primitives.picture import Ranges


class LossyTiles:
    def __init__(
        self, page: Page, grid: Grid, channels: Channels, coder: Coder, threads: int
    ) -> None:
        self._page, self._channels, self._coder, self._threads = page, channels, coder, threads
        self._grid = grid._replace(layout=Layout(page.shape, page.dtype))
        self._windows = list(windows(page, grid.height, grid.width))
        # Only deep samples have a range and a peak to find.
        self.sample = page[:1, :1] if page.dtype == np.uint8 else thinned(page)

    def encode(self, code: int, options: EncodeOptions) -> Blob:
        """A pixel section that holds this page alone, and names no model."""
        channels, ranges = self._channels, self.ranges

        def encode_tile(tile: np.ndarray, threads: int) -> bytes:
            coded = lossy_page_encoder(tile, channels, self._coder, threads, ranges)(code, options)
            assert coded.reconstruct is not None  # a page can always be reconstructed
            coded.reconstruct(decoded := np.empty(tile.shape, tile.dtype))
            smoothing = Smoothing.measure(tile, decoded, nodata_in(tile.dtype, channels.nodata))
            return smoothing.to_bytes(tile.dtype) + coded.data

        writer, tiles = TileWriter(self._grid), map(self._page.__getitem__, self._windows)
        writer.extend(map_tiles(encode_tile, tiles, self._grid, self._threads))
        return writer.section(Head(self._grid, None, None))

    def distortion(self, section: Blob, peak: float | None) -> Distortion:
        """It takes decoding, since the seams are smoothed only then."""
        reader = TileReader(read_tiles(section), self._coder, self._threads, sys.maxsize)
        (decoded,) = reader.pages()
        peak = peak_of(measured_samples(self.sample, self._channels), peak)
        tiles = (compare(self._page[at], decoded[at], self._channels, peak) for at in self._windows)
        return replace(sum(tiles, Distortion(0, 0, 0, 0)), peak=peak)

    @cached_property
    def ranges(self) -> Ranges | None:
        return None if self._page.dtype == np.uint8 else used_ranges(self.sample, self._channels)
