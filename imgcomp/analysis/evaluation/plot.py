"""The rate-distortion plot."""

from collections.abc import Collection, Mapping, Sequence
from itertools import cycle

from imgcomp.extras import needs_extra

with needs_extra("plot", "drawing curves"):
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

# Okabe and Ito's colours, which stay apart for the colour-blind.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#777777")
_MARKERS = "osD^vPX"
_LONGEST_LABEL = 32


def draw_curves(
    curves: Mapping[str, Sequence[tuple[float, float]]],
    *,
    peers: Collection[str] = (),
    title: str = "",
) -> Figure:
    """Plot each label's (bits per pixel, PSNR) points, those of `peers` dashed.

    The figure's `savefig` writes it to a file.
    """
    figure = Figure(figsize=(6, 4.2), layout="constrained")
    axes = figure.subplots()
    lines = {}
    for (label, points), colour, marker in zip(curves.items(), cycle(_COLOURS), cycle(_MARKERS)):
        if not points:  # it keeps its colour, so that several plots agree
            continue
        (lines[label],) = axes.plot(
            *zip(*sorted(points), strict=True),
            color=colour,
            marker=marker,
            markersize=3.5,
            linestyle="--" if label in peers else "-",
            linewidth=1.2 if label in peers else 2,
        )
    axes.set(xscale="log", xlabel="bits per pixel", ylabel="PSNR (dB)")
    axes.set_title(title, parse_math=False)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(color="#e4e4e4")
    axes.spines[["top", "right"]].set_visible(False)
    # Given later, since a legend may drop a label that starts with an underscore.
    legend = axes.legend(lines.values(), ["."] * len(lines), loc="upper left", frameon=False)
    for text, label in zip(legend.get_texts(), lines, strict=True):
        short = label if len(label) <= _LONGEST_LABEL else "…" + label[1 - _LONGEST_LABEL :]
        text.set(text=short, parse_math=False)
    return figure
