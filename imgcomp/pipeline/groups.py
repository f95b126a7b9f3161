"""A run of pages as groups of channels, each coded exactly or within a bound."""

from itertools import groupby

import numpy as np

from imgcomp.channels import Channels, nodata_in
from imgcomp.coders.exact import ExactCoder
from imgcomp.formats.groups import (
    Mode,
    bounded_head,
    is_coded_directly,
    join_groups,
    mapped_head,
    wrapped_group,
)
from imgcomp.formats.layout import as_real
from imgcomp.pipeline.nodata import encode_mask, if_any, is_near


def encode_bounded_run(
    run: np.ndarray, channels: Channels, bound: float, exact: ExactCoder, threads: int
) -> bytes:
    """(pages, H, W, C) with every sample within `bound`, and alpha, codes and holes exact."""
    nodata, count = nodata_in(run.dtype, channels.nodata), run.shape[3]
    # Alpha is always a group of its own, since it has little in common with the colours.
    kinds = [(0 if index in channels.codes else bound, False) for index in range(count)]
    kinds[count - channels.alpha :] = [(0, True)] * channels.alpha
    counts, groups = [], []
    for (limit, _), alike in groupby(range(count), kinds.__getitem__):
        members = list(alike)
        counts.append(len(members))
        own = run[..., members[0] : members[-1] + 1]
        groups.append(encode_bounded_group(own, limit, nodata, exact, threads))
    return join_groups(counts, groups)


def encode_bounded_group(
    run: np.ndarray, bound: float, nodata: float | None, exact: ExactCoder, threads: int
) -> bytes:
    if run.dtype == bool:  # Pillow's arrays hold 255 for True
        run = run.view(np.uint8) != 0
    if not is_coded_directly(run.dtype):
        return _encode_mapped(np.ascontiguousarray(run), bound, nodata, exact, threads)
    if not (whole := int(bound)) or nodata is None or not is_near(run, int(nodata), whole):
        return encode_integer_group(run, None, whole, exact, threads)
    group = encode_integer_group(run, run == nodata, whole, exact, threads)
    return wrapped_group(Mode.MASKED, encode_mask(run, int(nodata), whole, exact, threads), group)


def encode_integer_group(
    run: np.ndarray,
    holes: np.ndarray | None,
    bound: int,
    exact: ExactCoder,
    threads: int,
    is_field: bool = False,
) -> bytes:
    return bounded_head(bound) + exact.encode(run, bound, threads, if_any(holes), is_field=is_field)


def _encode_mapped(
    run: np.ndarray, bound: float, nodata: float | None, exact: ExactCoder, threads: int
) -> bytes:
    from imgcomp.coders.mapped.exact_choice import map_exactly
    from imgcomp.coders.mapped.rounding import map_within
    from imgcomp.coders.mapped.stream import Mapped, encode_mapped

    rounded = map_within(run, bound, nodata) if bound and run.dtype == np.float32 else None

    def encode(integers: np.ndarray, holes: np.ndarray, is_field: bool) -> bytes:
        slack, is_field = (rounded.slack, True) if rounded else (0, is_field)
        return encode_integer_group(integers, holes, slack, exact, threads, is_field)

    if rounded:
        return mapped_head(bound) + encode_mapped(Mapped.of_whole(run, rounded.mapping), encode)
    return mapped_head(0) + encode_mapped(map_exactly(as_real(run), encode), encode)
