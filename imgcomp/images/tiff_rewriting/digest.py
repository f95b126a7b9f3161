"""A hash of all that a rebuilt TIFF file must share with its source, besides its coded samples."""

from collections.abc import Container, Iterator

from imgcomp.formats.blobs import Buffer, chunks_of
from imgcomp.formats.fingerprint import digest_of
from imgcomp.images.tiff_rewriting.structure import POINTER_TAGS, Structure
from imgcomp.images.tiff_rewriting.unknowns import gaps


def structure_digest(structure: Structure, coded: Container[int]) -> bytes:
    """It leaves out where things lie, padding, and the chunks of the `coded` images."""
    return digest_of(_pieces(structure, coded))


def _pieces(structure: Structure, coded: Container[int]) -> Iterator[Buffer]:
    data, directories = structure.data, structure.directories
    numbers = {directory.position: n for n, directory in enumerate(directories)}
    yield bytes(data[:4]) + bytes(data[len(structure.dialect.header) : structure.header_end])
    for number, directory in enumerate(directories):
        is_image = number < len(structure.images)
        yield repr((len(directory.entries), is_image and numbers.get(directory.link))).encode()
        for entry in directory.entries:
            yield repr((entry.code, entry.items)).encode()
            if entry.code in POINTER_TAGS:
                yield repr([numbers.get(at) for at in structure.numbers(entry).tolist()]).encode()
            elif not (is_image and entry.code in directory.table_tags):
                yield bytes([entry.type]) + structure.value(entry)
    for number, image in enumerate(structure.images):
        sizes = structure.chunks(image)[1]
        yield (sizes > 0 if number in coded else sizes).tobytes()
        if number not in coded:
            for start, end in structure.block_spans(image).tolist():
                yield from chunks_of(data[start:end])
    for start, end in gaps(structure):
        yield from (bytes(chunk).replace(b"\0", b"") for chunk in chunks_of(data[start:end]))
