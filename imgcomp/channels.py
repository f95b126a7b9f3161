"""What the channels of an image mean."""

from typing import NamedTuple


class Channels(NamedTuple):
    """The first three channels may be coded together as colour; the last may be kept exact."""

    colour: bool
    alpha: bool


def usual_channels(count: int) -> Channels:
    """The meaning of a bare array's channels: grey, grey and alpha, RGB, RGBA, or else bands."""
    return Channels(colour=count in (3, 4), alpha=count in (2, 4))
