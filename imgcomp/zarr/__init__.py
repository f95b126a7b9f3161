"""A codec for Zarr 3. Zarr finds it by its entry point, so reading an array needs no import."""

from imgcomp.extras import needs_extra

with needs_extra("zarr", "the Zarr codec"):
    from imgcomp.zarr.codec import ImgcompCodec

__all__ = ["ImgcompCodec"]
