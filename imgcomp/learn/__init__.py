"""The learners, on any (n, d) array of numbers. Each gives the same result for any `threads`.

Those that iterate take an empty list as `curve`, and fill it with their cost on a fixed sample.
With `device="cuda"` the heavy steps run on the GPU.
"""

from imgcomp.learn.autoencoders import autoencoder
from imgcomp.learn.backpropagation import Autoencoder
from imgcomp.learn.eigenvectors import pca
from imgcomp.learn.hebbian import gha
from imgcomp.learn.lloyd import kmeans
from imgcomp.learn.self_organising import som

__all__ = ["Autoencoder", "autoencoder", "gha", "kmeans", "pca", "som"]
