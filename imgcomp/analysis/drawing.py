"""What all pictures share."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from imgcomp.extras import needs_extra

with needs_extra("plot", "drawing"):
    from matplotlib import style
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

__all__ = ["ACCENT", "COLOURS", "DPI", "INK", "Axes", "Figure", "drawing", "label", "show"]

DPI = 150
# The first six are Okabe and Ito's, which stay apart for the colour-blind.
COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"),
    *("#753ca0", "#96c828", "#000000"),
)
INK, ACCENT = COLOURS[0], COLOURS[3]
_STYLE = {
    "font.size": 9,
    "axes.titlesize": 10,
    "figure.titlesize": 12,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.h_pad": 0.07,
    "figure.constrained_layout.w_pad": 0.06,
    "legend.frameon": False,
    "text.parse_math": False,  # a dollar sign in a file's name is only that
    "svg.hashsalt": "imgcomp",
    "pdf.fonttype": 42,
}
_UNDATED = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
_style_lock = threading.Lock()  # matplotlib's settings are global


@contextmanager
def drawing(file: BinaryIO, format: str, width: float, height: float) -> Iterator[Figure]:
    """A figure of this many inches, which is saved when the block ends."""
    with _style_lock, style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure((width, height), DPI, layout="constrained")
        yield figure
        figure.draw_without_rendering()  # with images in it, the layout needs a second pass
        figure.savefig(file, format=format, metadata=_UNDATED[format])


def show(axes: Axes, pixels: Any, title: str, **options: Any) -> Any:
    """An image without axes, whose pixels stay square when it is enlarged."""
    axes.set_axis_off()
    axes.set_title(title)
    is_small = max(pixels.shape[:2]) <= 256
    return axes.imshow(pixels, interpolation="nearest" if is_small else "antialiased", **options)


def label(text: object, most: int) -> str:
    """Someone's text as one printable line of at most this many characters."""
    line = "".join(char if char.isprintable() else "?" for char in str(text))
    return line if len(line) <= most else f"{line[: most // 3]}…{line[most // 3 + 1 - most :]}"
