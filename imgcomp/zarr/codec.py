"""The codec as Zarr sees it."""

import asyncio
import base64
import copy
import json
import math
import os
from abc import ABCMeta
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np
from zarr.abc.codec import ArrayBytesCodec
from zarr.core.array_spec import ArraySpec
from zarr.core.buffer import Buffer, NDBuffer

from imgcomp.api.recipe import Recipe
from imgcomp.channels import Channels
from imgcomp.errors import DamagedModelError, ImageError, NewerFormatError, OptionError
from imgcomp.formats import fields
from imgcomp.formats.layout import SAMPLE_TYPES
from imgcomp.formats.model import Model, load_model, read_model
from imgcomp.threads import map_threads, thread_count
from imgcomp.zarr.chunks import RunCoder, channels_of, stack_shape, stored_type
from imgcomp.zarr.origin import DecodedChunk, Edges, Origin

_NAME = "imgcomp"
_MEANINGS = ("channels_last", "colour", "alpha")
_BOUND_OPTIONS = ("max_error", "lossless", "nodata", "effort")


class _Named(ABCMeta):
    def __repr__(cls) -> str:
        """Zarr quotes this when it refuses the codec as a compressor or a filter."""
        return f"<class '{cls.__name__}', which goes in serializer=>"


@dataclass(frozen=True)
class ImgcompCodec(ArrayBytesCodec, metaclass=_Named):
    """Give it to `zarr.create_array` as `serializer`.

    It takes `imgcomp.encode`'s options, and is lossless unless one of them asks for loss. The
    model, or the one at that path, is kept in the array's metadata. `channels_last`, `colour` and
    `alpha` say what the last axis is. `threads` share a chunk's pages.
    """

    is_fixed_size = False

    options: tuple[tuple[str, Any], ...]
    model_id: str | None
    model: Model | None = field(compare=False, repr=False)
    threads: int = field(compare=False, repr=False)
    is_stacked: bool  # a chunk is one container, so that its pages predict from each other
    foreign_encoder: str = ""  # as JSON: options that we cannot follow, and reading does not need
    edges: Edges | None = field(default=None, compare=False, repr=False)
    has_lost_track: bool = field(default=False, compare=False, repr=False)  # see zarr.origin

    def __init__(self, model: Model | str | os.PathLike[str] | None = None, **options: Any) -> None:
        threads = thread_count(options.pop("threads", 1))
        options.pop("embed_model", None)  # the array holds it anyway
        if options.get("axes") is not None:
            raise OptionError("`axes` does not apply to Zarr; give `channels_last`, or a transpose")
        if options.get("resize") is not None:
            raise OptionError("`resize` does not apply to Zarr, whose chunks keep their shape")
        given = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in options.items()
            if value is not None and (value is not False or name in _MEANINGS)
        }
        if model is not None and not isinstance(model, Model):
            model = load_model(model)
        recipe = Recipe.of(model, {name: given[name] for name in given.keys() - {*_MEANINGS}})
        model = None if recipe.exact_model else recipe.model
        if recipe.options.error_bound is not None:
            given = {name: given[name] for name in given.keys() & {*_MEANINGS, *_BOUND_OPTIONS}}
        if not math.isfinite(recipe.options.nodata or 0):  # JSON cannot say it, and need not
            del given["nodata"]
        if recipe.options.lossless:
            given = {name: value for name, value in given.items() if name != "max_error"}
            given["lossless"] = True
        vars(self).update(
            options=tuple(sorted(given.items())),
            model_id=model and model.id,
            model=model,
            threads=threads,
            is_stacked=recipe.options.error_bound is not None,
            edges=Edges(),
        )

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        configuration = data.get("configuration", {})
        if unknown := configuration.keys() - {"model", "channels_last", "stacked", "encoder"}:
            raise NewerFormatError(f"the array needs a later imgcomp, for its {min(unknown)!r}")
        model = _read_model(configuration["model"]) if "model" in configuration else None
        reader = partial(cls, model, channels_last=configuration.get("channels_last"))
        try:
            codec = reader(**configuration.get("encoder", {}))
        except (OptionError, TypeError):
            codec = reader()
            vars(codec).update(foreign_encoder=json.dumps(configuration["encoder"]))
        vars(codec).update(is_stacked=bool(configuration.get("stacked")))
        return codec

    def to_dict(self) -> dict[str, Any]:
        encoder = {name: value for name, value in self.options if name != "device"}
        configuration: dict[str, Any] = {}
        if "channels_last" in encoder:
            configuration["channels_last"] = bool(encoder.pop("channels_last"))
        if self.is_stacked:
            configuration["stacked"] = True
        configuration["encoder"] = (
            json.loads(self.foreign_encoder) if self.foreign_encoder else encoder
        )
        if self.model is not None:
            configuration["model"] = base64.b64encode(self.model.to_bytes()).decode()
        return {"name": _NAME, "configuration": configuration}

    def evolve_from_array_spec(self, array_spec: ArraySpec) -> Self:
        """Zarr calls this when an array is made, even inside a shard, as it does not `validate`."""
        if (dtype := _sample_type(array_spec)).hasobject or not dtype.itemsize:
            raise ImageError(f"imgcomp codes only types of a fixed size, not {dtype}")
        vars(own := copy.copy(self)).update(edges=Edges())
        return own  # what it learns of one array is not true of another

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: ArraySpec) -> int:
        raise NotImplementedError("the size depends on the samples")

    async def _encode_single(self, chunk_data: NDBuffer, chunk_spec: ArraySpec) -> Buffer:
        return await asyncio.to_thread(self._encode, chunk_data, chunk_spec)

    async def _decode_single(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> NDBuffer:
        return await asyncio.to_thread(self._decode, chunk_data, chunk_spec)

    def _encode(self, chunk: NDBuffer, spec: ArraySpec) -> Buffer:
        if self.foreign_encoder:
            raise NewerFormatError(
                f"a later imgcomp is needed to write with {self.foreign_encoder}"
            )
        shape, coder = self._plan(spec)
        array = np.ascontiguousarray(chunk.as_numpy_array(), _sample_type(spec))
        runs = array.reshape(-1).view(coder.fill.dtype).reshape(shape)
        old = written = None
        if isinstance(chunk, DecodedChunk) and chunk.written is not None:
            old, written = chunk.origin, chunk.written.reshape(*shape[:-1], -1)
            vars(self).update(edges=None)  # this array's chunks can be followed
        may_be_rewritten = isinstance(chunk, DecodedChunk) or self.has_lost_track

        def encode(index: int) -> fields.Buffer:
            run = runs[index]
            if old is None or written is None:
                is_old = may_be_rewritten or ((edges := self.edges) and edges.are_in(run[0]))
                return coder.rewrite(run) if is_old else coder.encode(run)
            if run.tobytes() == old.runs[index].tobytes():
                return old.parts[index]
            is_replaced = written[index][coder.used(old.runs[index])].all()
            return coder.encode(run) if is_replaced else coder.rewrite(run)

        parts = map_threads(encode, range(len(runs)), self.threads)
        return spec.prototype.buffer.from_bytes(fields.join_parts(parts))

    def _decode(self, chunk: Buffer, spec: ArraySpec) -> NDBuffer:
        shape, coder = self._plan(spec)
        parts = fields.ByteReader(chunk.to_bytes()).parts(shape[0])
        runs = np.full(shape, coder.fill)
        map_threads(lambda at: coder.decode(parts[at], runs[at]), range(len(runs)), self.threads)
        if (edges := self.edges) and coder.recipe.options.bound_for(runs.dtype) is None:
            for run in runs:
                edges.remember(run[0])
        array = runs.reshape(-1).view(_sample_type(spec)).reshape(spec.shape)
        decoded = DecodedChunk.from_numpy_array(array)
        decoded.origin = Origin(parts, runs, partial(vars(self).update, has_lost_track=True))
        return decoded

    def _plan(self, spec: ArraySpec) -> tuple[tuple[int, ...], RunCoder]:
        """A chunk's shape as (containers, pages, H, W, C), and the coder of each container."""
        options, dtype = dict(self.options), _sample_type(spec)
        stated = {name: bool(options.pop(name)) for name in _MEANINGS if name in options}
        pages, height, width, count = stack_shape(spec.shape, stated.get("channels_last"))
        recipe, fill = Recipe.of(self.model, options), np.array([spec.fill_value], dtype)
        channels = channels_of(count, dtype, stated)
        if dtype not in SAMPLE_TYPES:
            recipe, fill = recipe.without_loss(), np.tile(fill, count).view(stored_type(dtype))
            channels, count = Channels(colour=False, alpha=False), len(fill)
        runs, threads = ((1, pages), self.threads) if self.is_stacked else ((pages, 1), 1)
        return (*runs, height, width, count), RunCoder(recipe, channels, fill, threads)


def _read_model(text: str) -> Model:
    try:
        packed = base64.b64decode(text)
    except (TypeError, ValueError) as error:
        raise DamagedModelError("the model in the array's metadata is damaged") from error
    return read_model(packed)


def _sample_type(spec: ArraySpec) -> np.dtype:
    dtype = spec.dtype.to_native_dtype()
    return dtype if dtype.isnative else dtype.newbyteorder("=")
