"""An image that is in a container already, on its way into another."""

import zlib
from dataclasses import replace

from imgcomp.api.container import Container, Decoding, Fidelity
from imgcomp.api.files import encode_image
from imgcomp.api.forms import Encoded, Surroundings, bytes_form
from imgcomp.api.recipe import Recipe
from imgcomp.formats.blobs import Blob
from imgcomp.formats.container import Section, container_blob
from imgcomp.formats.fingerprint import Fingerprint
from imgcomp.formats.model import Model
from imgcomp.images import ForeignFormatError, NotAnImageError
from imgcomp.images.stripping import strip_blob, stripped
from imgcomp.threads import Reserve

_SECOND_LOSS = "it was lossy already, and its PSNR is against that, not against its source"


def fingerprint_of_member(container: Container, recipe: Recipe) -> Fingerprint:
    """It goes on naming the file that it first came from, so that `verify` knows that."""
    first = container.fingerprint or Fingerprint(False, 0, 0)
    work = zlib.crc32(first.to_bytes() + recipe.summary, container.size)
    return first._replace(recipe=work >> 8)


def copied(
    container: Container,
    model: Model | None,
    around: Surroundings,
    recipe: Recipe,
    fingerprint: Fingerprint,
    reserve: Reserve,
) -> Blob:
    """No loss is added, even to strip it."""
    if recipe.strip and container.fidelity is Fidelity.BYTES:
        # Its samples and description need not be the whole file, so the file itself is stripped.
        exact = recipe.without_loss()
        try:
            return recoded(container, model, around, exact, fingerprint, reserve).data
        except (ForeignFormatError, NotAnImageError):
            data = container.file_blob(Decoding(model, 1, recipe.max_pixels))
            return bytes_form(strip_blob(data, around.name), None, fingerprint, exact, 1).data
    sections = dict(container.sections)
    if container.fingerprint is not None:
        sections[Section.FINGERPRINT] = fingerprint.to_bytes()
    if recipe.strip and container.tiff is not None:
        from imgcomp.api.tiff.form import stripped_sections

        sections |= stripped_sections(container, model, around.name, recipe)
    elif recipe.strip and (description := container.description) is not None:
        sections[Section.SOURCE] = stripped(description).to_bytes()
    if model is not None and recipe.options.embed_model:
        sections[Section.MODEL] = model.to_embedded_bytes()
    return container_blob(sections)


def recoded(
    container: Container,
    model: Model | None,
    around: Surroundings,
    recipe: Recipe,
    fingerprint: Fingerprint,
    reserve: Reserve,
) -> Encoded:
    data = container.file_blob(Decoding(model, 1, recipe.max_pixels))
    if container.layout is not None and recipe.options.axes is None:
        recipe = replace(recipe, options=replace(recipe.options, axes=container.layout.axes))
    around = around._replace(name=around.name + container.added_extension(around.name))
    encoded = encode_image(data, around, recipe, fingerprint._replace(squared_error=None), reserve)
    if encoded.distortion is not None and container.fidelity is Fidelity.LOSSY:
        return encoded._replace(reason=_SECOND_LOSS)
    return encoded
