"""A container, opened far enough to tell what it holds."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Self

import numpy as np

from imgcomp.api.fingerprint import Fingerprint
from imgcomp.api.model_files import ModelFinder
from imgcomp.batch.report import Report, Status
from imgcomp.errors import Error
from imgcomp.formats.container import Section, Sections, read_container
from imgcomp.formats.fields import ByteReader
from imgcomp.formats.layout import Layout, read_layout
from imgcomp.formats.model import Model
from imgcomp.images import Description, SourceImage, default_extension, open_image
from imgcomp.inputs.item import Input
from imgcomp.inputs.members import sections_of


class Contents:
    def __init__(self, sections: Sections, size: int) -> None:
        self.size = size
        self.sections = sections
        self.stored = self.sections.get(Section.STORED)
        self.layout: Layout | None = None
        self.model_id: str | None = None
        if self.stored is None:
            self.layout, self.model_id = read_layout(ByteReader(self.sections[Section.PIXELS]))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(read_container(data), len(data))

    @classmethod
    def of(cls, item: Input) -> Self:
        if item.member is not None and item.member.is_image:
            return cls(sections_of(item.member), item.size)
        return cls.from_bytes(item.read())

    @property
    def fingerprint(self) -> Fingerprint | None:
        section = self.sections.get(Section.FINGERPRINT)
        return None if section is None else Fingerprint.from_bytes(section)

    @cached_property
    def description(self) -> Description | None:
        if self.stored is not None:
            return None if self._stored_image is None else self._stored_image.description
        section = self.sections.get(Section.SOURCE)
        return None if section is None else Description.from_bytes(bytes(section))

    @property
    def extension(self) -> str:
        """That of the file which decoding writes unless asked for another format."""
        if self.layout is not None:
            return default_extension(self.description, self.layout)
        return f".{self.description.format}" if self.description else ""

    @property
    def working_bytes(self) -> int:
        """Roughly what decoding holds at once."""
        return max(self.size, self.layout.raw_bytes // self.layout.pages if self.layout else 0)

    def find_model(self, finder: ModelFinder, item: Input) -> Model | None:
        """None if the container needs no model from outside."""
        if self.model_id is None or Section.MODEL in self.sections:
            return None
        return finder.find(self.model_id, item)

    def pages(self, model: Model | None, threads: int, max_pixels: int) -> Iterator[np.ndarray]:
        from imgcomp.pipeline.pages import decode_pages  # `info` must not wait for numba

        return decode_pages(self.sections, model, threads=threads, max_pixels=max_pixels)

    def broken_promise(self, max_error: int | None) -> str | None:
        """What to say if a measured error exceeds the bound that the container states."""
        from imgcomp.formats.groups import promised_bound

        if not max_error or self.model_id is not None:
            return None
        layout, _ = read_layout(reader := ByteReader(self.sections[Section.PIXELS]))
        bound = max(
            promised_bound(page, layout.channels) or 0 for page in reader.parts(layout.pages)
        )
        if max_error <= bound:
            return None
        return f"its samples are off by up to {max_error}, where it promises {bound}"

    def report(self, path: str) -> Report:
        report = Report(path, model=self.model_id, bytes=self.size)
        if self.layout is not None:
            report.set_layout(self.layout)
        if self.stored is not None:
            report.status, report.source_bytes = Status.STORED, len(self.stored)
            report.max_error = 0
            if (image := self._stored_image) is not None and image.dtype != np.void:
                report.width, report.height = image.width, image.height
                report.channels, report.pages = image.channel_count, image.page_count
                report.raw_bytes = image.layout.raw_bytes if image.layout else None
        return report

    @cached_property
    def _stored_image(self) -> SourceImage | None:
        """The stored file's header, if it is an image. No pixels are read, so no limit applies."""
        with (
            suppress(Error),
            open_image(
                bytes(self.stored or b""), max_pixels=sys.maxsize, headers_only=True
            ) as image,
        ):
            return image
        return None
