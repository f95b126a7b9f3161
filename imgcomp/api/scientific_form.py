"""The form of a DICOM, NIfTI, FITS or MRC file: its own other bytes around its pages."""

from imgcomp.api.container import Container
from imgcomp.api.exactness import CodeFinder
from imgcomp.api.forms import ImageEncoder
from imgcomp.channels import Channels
from imgcomp.formats.blobs import Blob
from imgcomp.formats.container import Section, Sections
from imgcomp.images import SourceImage
from imgcomp.pipeline.segments import around_other_pages


class ScientificEncoder(ImageEncoder):
    """These formats have no writer, so the header goes along as it is, even with loss."""

    def _keeps_format(self) -> bool:
        return True

    def _sections_for_loss(self, channels: Channels, codes_of: CodeFinder) -> Sections:
        image = self._image
        contents, gzip_header, _ = image.unpack() if image.unpack else (self._data, b"", None)
        others = self._other_bytes(contents, image, image.places, gzip_header)
        return {**super()._sections_for_loss(channels, codes_of), Section.SEGMENTS: others}

    def _after_loss(self, sections: Sections) -> Sections:
        """The file's checksum becomes that of the file which decoding will give."""
        others = around_other_pages(
            sections[Section.SEGMENTS],
            Container(sections).pages_to_write(self._decoding),
            threads=self._threads,
            max_pixels=self._recipe.max_pixels,
        )
        return {**sections, Section.SEGMENTS: others}

    def _around_samples(
        self, data: Blob, image: SourceImage, gzip_header: bytes = b""
    ) -> Blob | None:
        if image.unpack is None:
            return super()._around_samples(data, image)
        if self._recipe.identical or self._fingerprint.own_name or image.unkeepable:
            return None  # then the gzip file itself must come back
        contents, gzip_header, _ = image.unpack()
        return super()._around_samples(contents, image, gzip_header)
