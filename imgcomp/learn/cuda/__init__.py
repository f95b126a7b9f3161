"""The twins of the learners' heavy steps. `learn.twins` calls them, and their CPU twins say what
they do.
"""

from imgcomp.learn.cuda.backpropagation import descent
from imgcomp.learn.cuda.covariance import moments
from imgcomp.learn.cuda.hebbian import apply_sanger
from imgcomp.learn.cuda.kohonen import apply_kohonen
from imgcomp.learn.cuda.nearest import assign
from imgcomp.learn.cuda.rows import column_means, normalised_values
from imgcomp.learn.cuda.sampling import dealer, draw_by_norm

__all__ = [
    "apply_kohonen",
    "apply_sanger",
    "assign",
    "column_means",
    "dealer",
    "descent",
    "draw_by_norm",
    "moments",
    "normalised_values",
]
