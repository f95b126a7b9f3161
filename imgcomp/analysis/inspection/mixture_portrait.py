"""The pictures of a mixture: its classes' bases."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from imgcomp.analysis.drawing import Axes
from imgcomp.analysis.inspection.charts import Panel
from imgcomp.analysis.inspection.mosaics import masks_panel
from imgcomp.analysis.inspection.portrait import Portrait, Rebuild
from imgcomp.coders.mixture.encoder.class_search import analysis_matrices
from imgcomp.coders.mixture.weights import ROLES, SAMPLES, SIDE
from imgcomp.formats.model import Model
from imgcomp.primitives.colour import SLACK
from imgcomp.primitives.picture import Picture
from imgcomp.training.mixture.weight_scales import to_floats

_CLASSES_IN_FULL, _COMPONENTS_IN_FULL = 12, 12
_CLASS_CHOICE = 8  # a block takes the class that holds most of it in this many components


class MixturePortrait(Portrait):
    def __init__(self, model: Model) -> None:
        super().__init__(model, SIDE, parts=SAMPLES)

    def mosaics(self) -> list[Panel]:
        return _classes(self.model)

    def rebuilds(self, picture: Picture, planes: np.ndarray) -> list[Rebuild]:
        return _by_classes(self.model, planes)

    def remarks(self, page: np.ndarray) -> list[str]:
        return ["components predicted from true neighbours"]


def _classes(model: Model) -> list[Panel]:
    bases = model.arrays["lead_bases"]
    chosen = np.unique(np.linspace(0, len(bases) - 1, _CLASSES_IN_FULL).round().astype(int))
    masks = bases[chosen, :_COMPONENTS_IN_FULL].reshape(-1, bases.shape[2])
    in_full = masks_panel("Some classes' leading components", masks, _COMPONENTS_IN_FULL)

    def draw(axes: Axes) -> None:
        in_full(axes)
        axes.set_axis_on()
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
        axes.set_xticks(range(1, _COMPONENTS_IN_FULL + 1))
        axes.set_yticks(range(1, len(chosen) + 1), map(str, chosen + 1))
        axes.set(xlabel="component", ylabel="class")

    return [masks_panel(f"The first component of each class ({len(bases)})", bases[:, 0]), draw]


def _by_classes(model: Model, planes: np.ndarray) -> list[Rebuild]:
    """Each block is predicted from its true neighbours, which a decoder has only roughly."""
    parts = to_floats(model.arrays)
    roles = [parts[ROLES[place > 0 and ROLES[1] in parts]] for place in range(len(planes))]
    inputs = [_with_borders(plane) for plane in planes]
    analyses = [analysis_matrices(role["predictors"], role["bases"]) for role in roles]
    left_out = [np.square(inputs[0][0] @ m[:, _CLASS_CHOICE:]).sum(axis=1) for m in analyses[0]]
    classes = np.argmin(left_out, axis=0)

    def rebuild_for(place: int) -> Rebuild:
        rows, means = inputs[place]

        def rebuild(count: int) -> tuple[np.ndarray, np.ndarray]:
            blocks = rows[:, -SAMPLES:].copy()
            for kind in np.unique(classes):
                dropped = rows[classes == kind] @ analyses[place][kind][:, count:]
                blocks[classes == kind] -= dropped @ roles[place]["bases"][kind][count:]
            return np.rint(blocks).clip(-32767, 32767).astype(np.int16), means

        return rebuild

    return [rebuild_for(place) for place in range(len(planes))]


def _with_borders(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each block's border and then its samples, less the mean of those that touch it; and that."""
    padded = np.pad(plane[:, :-SLACK], ((2, 0), (2, SIDE)), "edge").astype(np.float32)
    # Past the top and the left a decoder repeats what it has, never the block's own samples.
    starts = np.arange(0, padded.shape[1] - SIDE - 2, SIDE)
    windows = sliding_window_view(padded, (SIDE + 2, 2 * SIDE + 2))[::SIDE, starts]
    windows[0, :, :2] = windows[0, :, 2:3, 1:2]
    windows[:, 0, 2:, :2] = windows[:, 0, 1:2, 2:3]
    windows[0, 0, :2] = windows[0, 0, :, :2] = 0
    windows = windows.reshape(-1, *windows.shape[2:])
    means = np.rint((windows[:, 1, 2 : SIDE + 2] + windows[:, 2:, 1]).mean(axis=1) / 2)
    pieces = windows[:, :2, 2:], windows[:, :, :2], windows[:, 2:, 2 : SIDE + 2]
    rows = np.hstack([piece.reshape(len(windows), -1) for piece in pieces])
    return rows - means[:, None], means.astype(np.int32)
