"""Samples that the other coders do not take, such as floats, as integers that they do.

docs/format-mapped.md specifies the result.
"""
