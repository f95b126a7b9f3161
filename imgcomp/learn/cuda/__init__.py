"""The twins of the learners' heavy steps. `learn.twins` calls them, and their CPU twins say what
they do.
"""

from imgcomp.learn.cuda.backpropagation import descent
from imgcomp.learn.cuda.covariance import moments
from imgcomp.learn.cuda.kohonen import apply_kohonen
from imgcomp.learn.cuda.nearest import assign
from imgcomp.learn.cuda.rows import GpuTable, column_means, normalised_values
from imgcomp.learn.cuda.sampling import dealer, draw_by_norm
from imgcomp.learn.cuda.sanger import apply_sanger
from imgcomp.learn.twins import GPU_TWINS

__all__ = ["GpuTable"]

GPU_TWINS.update(
    (twin.__name__, twin)
    for twin in (
        *(apply_kohonen, apply_sanger, assign, column_means, dealer),
        *(descent, draw_by_norm, moments, normalised_values),
    )
)
