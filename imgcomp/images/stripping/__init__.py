"""Removing private metadata, as docs/privacy.md describes."""

from imgcomp.images.stripping.records import stripped

__all__ = ["stripped"]
