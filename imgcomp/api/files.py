"""An image file to a container, and back: what the commands do to each file."""

import io
import os
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np

from imgcomp.api.container import STREAMING_BYTES, Container, Decoding
from imgcomp.api.exactness import Reason, check_size_target
from imgcomp.api.excerpts import write_excerpt
from imgcomp.api.forms import Encoded, ImageEncoder, OpenedFile, Surroundings, bytes_form
from imgcomp.api.model_files import ModelFinder
from imgcomp.api.recipe import Recipe
from imgcomp.errors import DamagedFileError, Error, ImageError, OptionError
from imgcomp.formats.blobs import Blob, chunks_of
from imgcomp.formats.fingerprint import Fingerprint
from imgcomp.formats.model import Model, check_model
from imgcomp.formats.urls import is_url, shown
from imgcomp.images import ForeignFormatError, SourceImage, format_of_extension, open_image
from imgcomp.images.description import SCIENTIFIC
from imgcomp.images.extensions import SPECIAL_TIFFS, extension_of
from imgcomp.images.signatures import SIGNATURE_BYTES, format_of_content
from imgcomp.images.source import UncodedFileError
from imgcomp.images.stripping import strip_blob
from imgcomp.inputs.item import Input
from imgcomp.inputs.sidecars import (
    declares_classes,
    has_map_sidecar,
    has_sidecar,
    may_be_renamed,
    nodata_values,
    pair_header,
)
from imgcomp.options import DEFAULT_MAX_PIXELS, Excerpt, check_max_pixels
from imgcomp.system import with_slashes
from imgcomp.threads import Reserve, thread_count

FileLike = str | os.PathLike[str] | bytes | bytearray | memoryview


def encode_file(
    file: FileLike,
    model: Model | None = None,
    *,
    strip: bool = False,
    identical: bool = False,
    threads: int | None = None,
    max_pixels: int = DEFAULT_MAX_PIXELS,
    **options: Any,
) -> bytes:
    """The container that `imgcomp encode` writes for an image file, given by path or as bytes.

    It keeps the file's metadata, and is exact unless one of `encode`'s options asks for loss.
    """
    recipe = Recipe.of(model, options, strip=strip, identical=identical, max_pixels=max_pixels)
    cores = thread_count(threads)
    try:
        source = (item := _as_input(file)).source
        around = surroundings_of(item, recipe, has_sidecar=needs_sidecar_kept(item, recipe))
        fingerprint = fingerprint_of(source, recipe, around.is_listed)
        try:
            form = encode_image(source, around, recipe, fingerprint, lambda _: nullcontext(cores))
        except ForeignFormatError as error:
            form = encode_other(source, item.path, recipe, fingerprint, str(error), cores)
        return bytes(form.data)
    except OSError as error:
        raise ImageError(f"cannot read {error.filename}: {error.strerror}") from error


def decode_file(
    data: FileLike,
    model: Model | None = None,
    *,
    format: str | None = None,
    page: int | None = None,
    region: Sequence[int] | None = None,
    threads: int | None = None,
    max_pixels: int = DEFAULT_MAX_PIXELS,
) -> bytes:
    """The file that `imgcomp decode` writes for a container, given as bytes or by path.

    `format` is an extension, such as "png". `page`, from 0, and `region`, as (top, left, height,
    width), choose a part of the image. A path's model is found in its folder or one above.
    """
    check_model(model)
    check_max_pixels(max_pixels)
    if format is not None and format_of_extension(str(format)) is None:
        raise OptionError(f"`format` must be an image's extension, not {format!r}")
    excerpt = Excerpt(page, region)
    try:
        container = Container.from_bytes((item := _as_input(data)).source, in_part=bool(excerpt))
    except OSError as error:
        raise DamagedFileError(f"cannot read {error.filename}: {error.strerror}") from error
    if item.data is None:
        model = ModelFinder(model).find(container, item)
    how = Decoding(model, thread_count(threads), max_pixels)
    container.warn_of_losses()
    if not excerpt:
        return container.file_bytes(how, format and format_of_extension(format))
    write_excerpt(
        file := io.BytesIO(), container, excerpt, how, format and format_of_extension(format)
    )
    return file.getvalue()


def fingerprint_of(source: Blob, recipe: Recipe, is_listed: bool) -> Fingerprint:
    return Fingerprint.of(chunks_of(source), recipe.summary + bytes([is_listed]))


def is_unmarked_image(item: Input, recipe: Recipe) -> bool:
    """An image without an image's extension, but not every TIFF: camera raw files are TIFFs."""
    format = _format_of(next(item.chunks(), b""))
    if format in SCIENTIFIC or pair_header(item):
        return True  # if it has no samples after all, the report says why
    if format in (None, "tiff"):
        return format is not None and extension_of(item.path).lower() in SPECIAL_TIFFS
    with (
        suppress(Error),
        open_image(item.source, max_pixels=recipe.max_pixels, in_parts=True) as image,
    ):
        return image.unkeepable is None
    return False


def needs_sidecar_kept(item: Input, recipe: Recipe) -> bool:
    """Ask before any output is written: each one makes its folder's listing stale."""
    is_at_risk = recipe.changes_pixels and item.data is None and may_be_renamed(item.path)
    return is_at_risk and has_sidecar(item)


def surroundings_of(
    item: Input, recipe: Recipe, *, has_sidecar: bool, taken_suffixes: tuple[str, ...] = ()
) -> Surroundings:
    """A pipe has no name, and no neighbours."""
    if item.data is not None:
        return Surroundings()
    is_listed = bool(recipe.lossless_for) and item.matches(recipe.lossless_for)
    nodata = frozenset(nodata_values(item) if recipe.changes_pixels else ())
    has_classes = recipe.changes_pixels and declares_classes(item)
    return Surroundings(
        item.path,
        is_listed,
        has_sidecar,
        taken_suffixes,
        nodata,
        has_classes,
        pair_header(item),
        is_on_the_map=recipe.options.resize is not None and has_map_sidecar(item),
    )


def encode_image(
    source: Blob, around: Surroundings, recipe: Recipe, fingerprint: Fingerprint, reserve: Reserve
) -> Encoded:
    named_format = format_of_extension(extension_of(around.name))
    if named_format in SCIENTIFIC and _format_of(source) is None:
        raise UncodedFileError(f"it has no {SCIENTIFIC[named_format]} header")
    # Coding a JPEG exactly reads all its codes, so checking them first would be wasted.
    with open_image(
        source,
        max_pixels=recipe.max_pixels,
        strip=recipe.strip,
        checks_jpeg=recipe.changes_pixels,
        pair_header=around.pair_header,
        axes=recipe.options.axes,
        in_parts=True,
    ) as image:
        own_name = bool(around.name) and named_format != image.description.format
        with reserve(_working_bytes(image, len(source))) as threads:
            fingerprint = fingerprint._replace(own_name=own_name)
            encode = _encode_whole if recipe.options.resize is None else _encode_within_size
            return encode(OpenedFile(source, image, around, recipe, fingerprint, threads))


def encode_other(
    source: Blob, name: str, recipe: Recipe, fingerprint: Fingerprint, reason: str, threads: int
) -> Encoded:
    """A container for a file that is not read as an image."""
    data = strip_blob(source, name) if recipe.strip else source
    form = bytes_form(data, None, fingerprint._replace(own_name=True), recipe, threads)
    return form._replace(reason=reason)


def _encode_whole(file: OpenedFile) -> Encoded:
    return _encoder_for(file.image)(file).encode()


def _encode_within_size(file: OpenedFile) -> Encoded:
    """An 8-bit picture that cannot be resized stays exact."""
    from imgcomp.api.resized_form import encode_resized  # these wait for Pillow
    from imgcomp.api.resizing import is_too_large

    image, recipe = file.image, file.recipe
    whole = recipe.at_full_size()
    if not is_too_large(image, recipe.options):
        return _encode_whole(file._replace(recipe=whole))
    outcome = encode_resized(file)
    if isinstance(outcome, Encoded):
        return outcome
    if image.dtype == np.uint8:
        whole = whole.without_loss()
    form = _encode_whole(file._replace(recipe=whole))
    if outcome is not Reason.LISTED and form.distortion is None:
        check_size_target(len(form.data), image.layout, recipe.options, outcome)
    return form._replace(reason=f"it was not resized: {outcome}")


def _working_bytes(image: SourceImage, file_bytes: int) -> int:
    """Roughly what encoding holds at once."""
    raw_bytes = image.layout.raw_bytes if image.layout else 0
    streaming = min(max(raw_bytes, file_bytes), STREAMING_BYTES)
    if image.part_pixels is None:
        return max(streaming, raw_bytes // image.page_count, file_bytes)
    return max(streaming, image.part_pixels * image.channel_count * image.dtype.itemsize)


def _encoder_for(image: SourceImage) -> type[ImageEncoder]:
    if image.description.format in SCIENTIFIC:
        from imgcomp.api.scientific_form import ScientificEncoder

        return ScientificEncoder
    if image.description.format != "tiff":
        return ImageEncoder
    from imgcomp.api.tiff.form import TiffEncoder  # other files need not wait for tifffile

    return TiffEncoder


def _format_of(data: Blob) -> str | None:
    return format_of_content(bytes(data[:SIGNATURE_BYTES]))


def _as_input(file: FileLike) -> Input:
    if isinstance(file, bytes | bytearray | memoryview):
        return Input("", "", size=len(data := bytes(file)), data=data)
    if not isinstance(file, str | os.PathLike) or "\0" in (path := os.fspath(file)):
        raise OptionError(f"a file is given by its path or as bytes, not as {file!r:.80}")
    if not is_url(path):
        return Input(with_slashes(path), "", size=Path(path).stat().st_size)
    from imgcomp.inputs.objects import object_at

    return object_at(Input(shown(path), ""), path)
