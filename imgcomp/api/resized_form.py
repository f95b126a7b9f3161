"""The form of a file whose pages are shrunk. It never falls back on the source's bytes."""

from dataclasses import replace

from imgcomp.api.container import Container
from imgcomp.api.exactness import CodeFinder
from imgcomp.api.forms import Encoded, ImageEncoder, OpenedFile
from imgcomp.api.measuring import Meter
from imgcomp.api.resizing import Resized, Unresized, resized
from imgcomp.channels import Channels
from imgcomp.formats.container import Section, Sections
from imgcomp.images import Codes
from imgcomp.images.description import SCIENTIFIC
from imgcomp.images.stripping import stripped


def encode_resized(file: OpenedFile) -> Encoded | str:
    """Or the reason to leave it at its size."""
    image, around, recipe = file.image, file.around, file.recipe
    if image.description.format in SCIENTIFIC:
        return image.protection or Unresized.HEADER
    if around.is_on_the_map:
        return Unresized.ON_THE_MAP
    image.threads = file.threads
    if around.has_classes:
        image, around = replace(image, codes=Codes.CLASSES), around._replace(has_classes=False)
    if not isinstance(small := resized(image, recipe.options, bool(around.nodata)), Resized):
        return small
    if recipe.strip:  # again, for the order of its records
        small.image.description = stripped(small.image.description)
    encoder = _ResizedEncoder(file._replace(image=small.image, around=around))
    encoder.resizing = small.resizing.to_bytes()
    if reason := encoder.obstacle():
        return reason
    form = encoder.encode()._replace(is_resized=True)
    if image.unkeepable is None:
        return form
    return form._replace(reason=f"only its picture and metadata were kept: {image.unkeepable}")


class _ResizedEncoder(ImageEncoder):
    resizing = b""

    def obstacle(self) -> str | None:
        if reason := self._reason_of_surroundings():
            return reason
        return None if next(iter(self._pages()), None) is not None else Unresized.NO_PIXELS

    def _sections_for_loss(self, channels: Channels, codes_of: CodeFinder) -> Sections:
        return {**super()._sections_for_loss(channels, codes_of), Section.RESIZING: self.resizing}

    def _loss_pays(self, size: int, metadata: int) -> bool:
        return True  # nothing would come back exact anyway

    def _exact(self) -> Encoded:
        sections = {**self._sections(self._fingerprint), Section.RESIZING: self.resizing}
        data = self._coded_samples(sections)
        self._measured(Container.from_bytes(data), Meter(self._image.channels, 1, self._threads))
        return Encoded(data)
