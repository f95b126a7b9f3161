"""Networks for the coder of samples."""

from imgcomp.training.samples.adapt import learn_sample_network

__all__ = ["learn_sample_network"]
