"""What `Image.save` and `imwrite` do."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image, ImageSequence

from imgcomp.api.arrays import learner_for
from imgcomp.api.exactness import has_faint_channel, is_label_mask
from imgcomp.api.model_files import ModelKeeper
from imgcomp.channels import usual_channels
from imgcomp.errors import ImageError, OptionError
from imgcomp.formats.builtin import is_builtin
from imgcomp.formats.container import Section
from imgcomp.formats.layout import Layout
from imgcomp.images import Description, SourceImage
from imgcomp.images.description import INK, Record
from imgcomp.images.stripping import stripped
from imgcomp.options import DEFAULT_MAX_PIXELS, DEFAULT_METHOD, EncodeOptions, encode_options
from imgcomp.pillow.document import as_model, file_behind
from imgcomp.pillow.image_file import ImgcImageFile
from imgcomp.pillow.modes import METADATA_KEYS, metadata_records, sample_records, samples_of
from imgcomp.threads import thread_count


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
    """The container for `path`, whose folder gets the model. With no path, it is embedded."""
    from imgcomp.pipeline.pages import encode_pages  # opening must not wait for numba

    given = {name: value for name, value in options.items() if name not in METADATA_KEYS}
    model, threads = as_model(given.pop("model", None)), thread_count(given.pop("threads", None))
    alpha, max_pixels = given.pop("alpha", None), given.pop("max_pixels", DEFAULT_MAX_PIXELS)
    # As from a lossy format, so that decoding picks a format that holds the pixels.
    description = Description("png", (*metadata_records(options), *records), lossless_format=False)
    if given.pop("strip", False):
        description = stripped(description)
    settings, training = encode_options({"embed_model": path is None} | given)
    if training is None:
        settings.check_method(model.method if model else DEFAULT_METHOD)

    layout = Layout(array.shape, array.dtype)
    layout.check_limit(max_pixels)
    pages = array.reshape(layout.pages, *layout.page_shape)
    channels = usual_channels(layout.channels)
    alpha = channels.alpha and not description.first(INK) if alpha is None else alpha
    channels = channels._replace(alpha=bool(alpha) and layout.channels > 1)
    image = SourceImage(
        layout.shape, layout.dtype, description, lambda: pages, declared_channels=channels
    )
    has_codes = any(name != INK for name, _ in records)  # a palette, one bit or a colour key
    if training is not None or settings.targets_size:
        image = image.expanded()
    elif has_codes or _is_ruined_by_default(pages, image, settings):
        settings, model = EncodeOptions(lossless=True), None

    assert image.layout is not None
    kept = {Section.SOURCE: image.description.to_bytes()} if image.description.records else {}
    data = encode_pages(
        image.pages(),
        image.layout,
        model,
        settings,
        learner=learner_for(training, threads),
        channels=image.channels,
        sections=kept,
        threads=threads,
    )
    is_needed = not settings.embed_model and settings.bound_for(array.itemsize) is None
    if model is not None and path is not None and is_needed and not is_builtin(model.id):
        ModelKeeper(model, force=False).keep_in(str(path.resolve().parent))
    return data


def _is_ruined_by_default(pages: np.ndarray, image: SourceImage, options: EncodeOptions) -> bool:
    if (options.quality, options.psnr, options.error_bound) != (None, None, None):
        return False
    return is_label_mask(pages, pages[:, :, 1:].size) or has_faint_channel(pages, image.channels)


def _save(
    image: Image.Image, frames: Iterable[Image.Image], file: IO[bytes], name: str | bytes
) -> None:
    options = {key: image.info[key] for key in METADATA_KEYS if key in image.info}
    options |= {key: value for key, value in image.encoderinfo.items() if key != "append_images"}
    path = file_behind(name)
    try:
        array, records = _stack(frames, options.get("transparency"))
        data = encode_array(array, records, options, path)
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
    for dtype in np.int16, np.uint16:
        if np.array_equal(narrow := samples.astype(dtype), samples):
            return narrow
    raise ImageError(f"samples from {samples.min()} to {samples.max()} do not fit in 16 bits")
