"""What `Image.save` and `imwrite` do."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image, ImageSequence
from PIL.JpegPresets import presets

from imgcomp.api.arrays import as_pages, axes_of, channels_of, encode_as_npy
from imgcomp.api.container import Container
from imgcomp.api.model_files import ModelKeeper
from imgcomp.api.recipe import Recipe
from imgcomp.errors import ImageError, OptionError
from imgcomp.formats.container import Section, Sections
from imgcomp.formats.layout import SAMPLE_TYPES, usual_axes
from imgcomp.images import Description, SourceImage
from imgcomp.images.description import DEPTH, INK, Record
from imgcomp.images.source import Codes
from imgcomp.images.stripping import stripped
from imgcomp.options import DEFAULT_MAX_PIXELS, OPTION_NAMES
from imgcomp.pillow.document import as_model, file_behind
from imgcomp.pillow.image_file import ImgcImageFile
from imgcomp.pillow.modes import METADATA_KEYS, metadata_records, sample_records, samples_of
from imgcomp.threads import thread_count

_CODES = {b"PLTE": Codes.PALETTE, DEPTH: Codes.LOW_DEPTH, b"tRNS": Codes.COLOUR_KEY}


def save(image: Image.Image, file: IO[bytes], name: str | bytes) -> None:
    _save(image, [image], file, name)


def save_all(image: Image.Image, file: IO[bytes], name: str | bytes) -> None:
    def frames() -> Iterator[Image.Image]:
        for source in image, *image.encoderinfo.get("append_images", ()):
            current = source.tell()
            yield from ImageSequence.Iterator(source)
            source.seek(current)

    _save(image, frames(), file, name)


def encode_array(
    array: np.ndarray, records: Sequence[Record], options: Mapping[str, Any], path: Path | None
) -> bytes:
    """The container for `path`, whose folder gets the model. With no path, it is embedded.

    As with Pillow's own formats, options that are meant for another are ignored.
    """
    from imgcomp.api.exactness import encode_sparing_codes  # opening must not wait for numba

    recipe = Recipe.of(
        as_model(options.get("model")),
        {"embed_model": path is None} | _own_options(options),
        max_pixels=options.get("max_pixels", DEFAULT_MAX_PIXELS),
    )
    # As from a lossy format, so that decoding picks a format that holds the pixels.
    description = Description("png", (*metadata_records(options), *records), lossless_format=False)
    description = stripped(description) if options.get("strip") else description
    threads = thread_count(options.get("threads"))
    if array.dtype not in SAMPLE_TYPES:
        return encode_as_npy(array, recipe, threads)
    axes = axes_of(array.shape, recipe.options, options.get("alpha"))
    pages, layout = as_pages(array, recipe.max_pixels, axes)
    channels = channels_of(layout, options.get("alpha", False if description.first(INK) else None))
    image = SourceImage.of_pages(pages, layout, channels, description)
    image.codes = next((_CODES[name] for name, _ in records if name in _CODES), None)
    sections: Sections = {Section.SOURCE: description.to_bytes()} if description.records else {}
    data = encode_sparing_codes(image, recipe, threads, sections)
    if path is not None and recipe.model and Container.from_bytes(data).needs_model:
        ModelKeeper().keep(recipe.model, str(path.resolve().parent))
    return data


def _own_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Other formats share some of our names, and are told apart by their values."""
    given = {name: options[name] for name in OPTION_NAMES & options.keys()}
    if isinstance(given.get("method"), int):  # WebP's
        del given["method"]
    quality = given.get("quality")
    # JPEG's "keep", presets and default; and beside `lossless`, WebP's effort.
    if quality in ("keep", -1, *presets) or given.get("lossless"):
        given.pop("quality", None)
    return given


def _save(
    image: Image.Image, frames: Iterable[Image.Image], file: IO[bytes], name: str | bytes
) -> None:
    options = {key: image.info[key] for key in METADATA_KEYS if key in image.info}
    options |= {key: value for key, value in image.encoderinfo.items() if key != "append_images"}
    path = file_behind(name)
    try:
        array, records = _stack(frames, options.get("transparency"))
        data = encode_array(array, records, options | {"axes": usual_axes(array.shape)}, path)
    except BaseException:
        # Pillow has emptied the file by now. If the image came from it, it can be put back.
        source = image.document if isinstance(image, ImgcImageFile) else None
        is_own = source and path and (home := file_behind(source.path)) and home.samefile(path)
        if source and is_own and not file.seek(0, 2):
            file.write(source.data)
            file.flush()
        raise
    file.write(data)


def _stack(frames: Iterable[Image.Image], transparency: Any) -> tuple[np.ndarray, list[Record]]:
    pages, forms = [], set()
    for frame in frames:
        if not isinstance(frame, Image.Image):
            raise OptionError(f"append_images takes images, not a {type(frame).__name__}")
        pages.append(samples_of(frame))
        forms.add((frame.mode, frame.size, tuple(sample_records(frame, transparency))))
    if len(forms) > 1:
        raise ImageError("the pages differ in size, mode or palette; convert them first")
    ((mode, _, records),) = forms
    array = np.stack(pages)
    if mode == "I":
        array = _narrowed(array)
    if len(pages) == 1:
        array = array[0, ..., 0] if array.shape[3] == 1 else array[0]
    return array, list(records)


def _narrowed(samples: np.ndarray) -> np.ndarray:
    """Pillow opens 16-bit files in mode I too, and such samples should stay what they were."""
    for dtype in np.int16, np.uint16:
        if np.array_equal(narrow := samples.astype(dtype), samples):
            return narrow
    return samples
