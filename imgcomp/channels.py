"""What the channels of an image mean."""

from typing import NamedTuple


class Channels(NamedTuple):
    colour: bool  # the first three may be coded together
    alpha: bool  # the last stays exact, and does not count towards the PSNR
    nodata: int | None = None  # this value stays where it is, and appears nowhere else
    codes: frozenset[int] = frozenset()  # these channels hold labels, so they stay exact


def usual_channels(count: int) -> Channels:
    """The meaning of a bare array's channels: grey, grey and alpha, RGB, RGBA, or else bands."""
    return Channels(colour=count in (3, 4), alpha=count in (2, 4))
