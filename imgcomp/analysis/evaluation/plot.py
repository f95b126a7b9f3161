"""The rate-distortion plot."""

import io
from collections.abc import Collection, Mapping, Sequence
from itertools import cycle

from matplotlib import rcParams
from matplotlib.ticker import LogLocator, NullFormatter

from imgcomp.analysis.drawing import COLOURS, drawing, label

_MARKERS = "osD^vPX"
_LONGEST_LABEL = 32


def curves_svg(
    curves: Mapping[str, Sequence[tuple[float, float]]],
    peers: Collection[str],
    quality: str = "PSNR (dB)",
) -> bytes:
    """Each name's (bits per pixel, quality) points, those of `peers` dashed."""
    with drawing(file := io.BytesIO(), "svg", 6, 4.2) as figure:
        rcParams["svg.fonttype"] = "none"  # the browser has the fonts that matplotlib may lack
        axes, lines = figure.subplots(), {}
        for (name, points), colour, marker in zip(curves.items(), cycle(COLOURS), cycle(_MARKERS)):
            if not points:  # it keeps its colour, so that several plots agree
                continue
            (lines[name],) = axes.plot(
                *zip(*sorted(points), strict=True),
                color=colour,
                marker=marker,
                markersize=3.5,
                linestyle="--" if name in peers else "-",
                linewidth=1.2 if name in peers else 2,
            )
        axes.set(xscale="log", xlabel="bits per pixel", ylabel=quality)
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.grid(color="#e4e4e4")
        # Named later, since a legend may drop a label that starts with an underscore.
        legend = axes.legend(lines.values(), ["."] * len(lines), loc="upper left")
        for text, name in zip(legend.get_texts(), lines, strict=True):
            text.set_text(label(name, _LONGEST_LABEL))
    return file.getvalue()
