"""Principal components as the eigenvectors of the covariance matrix."""

import numpy as np
from numpy.typing import ArrayLike

from imgcomp.learn.covariance import check_components, component_count, covariance, principal_axes
from imgcomp.learn.placement import placed
from imgcomp.learn.points import (
    checked,
)
from imgcomp.options import AUTO
from imgcomp.threads import thread_count


def pca(
    x: ArrayLike,
    components: float,
    *,
    remove_row_means: bool = False,
    threads: int | None = None,
    device: str = AUTO,
) -> np.ndarray:
    """The leading principal axes of the rows of `x`, as (components, d) unit vectors.

    `components` below 1 asks for the fewest that keep that share of the variance.
    `remove_row_means` acts as if each row's own mean had been subtracted, without a copy of `x`.
    """
    x = checked(x)
    check_components("components", components, x.shape[1])
    threads = thread_count(threads)
    scatter = covariance(placed(x, device, threads), threads)
    if remove_row_means:
        scatter = scatter - scatter.mean(axis=0) - scatter.mean(axis=1)[:, None] + scatter.mean()
    return principal_axes(scatter)[: component_count(components, scatter)]
