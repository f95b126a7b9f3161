"""Raw samples that are none of the container's pages, such as a second series or a pyramid."""

from collections.abc import Iterator

import numpy as np

from imgcomp.channels import Channels
from imgcomp.coders.exact import ExactCoder
from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import Buffer, ByteReader
from imgcomp.formats.inserts import RawArray
from imgcomp.formats.layout import MAX_CHANNELS, SAMPLE_TYPES, Layout, read_layout, write_layout
from imgcomp.pipeline.group_decoder import decode_run
from imgcomp.pipeline.groups import encode_bounded_run
from imgcomp.pipeline.segments.script import Coded, Content, Segment
from imgcomp.threads import spans

MAX_ARRAY_BYTES = 1 << 22
_RUN_PAGES = 8
_LEAST_BYTES = 256  # of an array that could repay its outline


def cut_array(array: RawArray) -> Iterator[RawArray]:
    """Runs of pages, or bands of one page's rows, of which each fits a segment."""
    pages, height, *row = array.shape
    if array.end - array.start < _LEAST_BYTES or row[1] > MAX_CHANNELS:
        return
    page_bytes = (array.end - array.start) // pages
    row_bytes = page_bytes // height
    if row_bytes > MAX_ARRAY_BYTES or array.dtype.newbyteorder("=") not in SAMPLE_TYPES:
        return
    for run in spans(pages, min(MAX_ARRAY_BYTES // page_bytes, _RUN_PAGES) or 1):
        for rows in spans(height, MAX_ARRAY_BYTES // row_bytes):
            start = array.start + run.start * page_bytes + rows.start * row_bytes
            shape = run.stop - run.start, rows.stop - rows.start, row[0], row[1]
            yield RawArray(start, shape, array.dtype)


def encode_array(array: RawArray, data: bytes, effort: int) -> Segment:
    """`data` is the array's bytes, which stay as they are unless coding is smaller, and proven."""
    layout = Layout(array.shape, array.dtype.newbyteorder("="))
    run = np.frombuffer(data, array.dtype).reshape(array.shape).astype(layout.dtype)
    is_big_endian = array.dtype.str[0] == ">"
    coded = Coded(
        bytes([Content.ARRAY, is_big_endian]) + write_layout(layout, None),
        encode_bounded_run(run, Channels(False, False), 0, ExactCoder(effort=effort), 1),
    )
    return coded if coded.beats_general_compression(data) and decode_array(coded) == data else data


def decode_array(coded: Coded) -> Buffer:
    reader = ByteReader(coded.outline[1:])
    is_big_endian, (layout, _) = reader.byte(), read_layout(reader)
    if layout.raw_bytes > MAX_ARRAY_BYTES or layout.pages > _RUN_PAGES or is_big_endian > 1:
        raise DamagedFileError("the file is damaged: an array among its segments is too large")
    run = np.empty((layout.pages, *layout.page_shape), layout.dtype)
    decode_run(coded.part, None, ExactCoder(), run, 1)
    return (run.byteswap(inplace=True) if is_big_endian else run).tobytes()
