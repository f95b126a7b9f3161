"""Strip a whole file of any kind, without decoding its pixels."""

import importlib
from collections.abc import Iterable, Iterator
from itertools import chain

from imgcomp.errors import ImageError
from imgcomp.formats.blobs import Blob, Buffer, chunks_of
from imgcomp.formats.spool import spooled
from imgcomp.images.description import SCIENTIFIC
from imgcomp.images.extensions import is_image_name
from imgcomp.images.signatures import format_of_content
from imgcomp.images.source import reading, trailing_data
from imgcomp.images.stripping import foreign, marks
from imgcomp.images.stripping.refusal import UnstrippableError, refusal


def strip_file(data: bytes, name: str) -> bytes:
    """The file without private metadata: the same bytes if it has none, so also the second time.

    A file that may hold metadata which cannot be removed is an OutputError.
    """
    return b"".join(strip_stream([data], name))


def strip_blob(data: Blob, name: str) -> Blob:
    """`strip_file`, for a file of any size."""
    return spooled(strip_stream(chunks_of(data), name))


def strip_stream(pieces: Iterable[Buffer], name: str) -> Iterator[bytes]:
    """`strip_file` in pieces. Pictures are loaded whole; plain files and arrays pass as they come.

    The error may come after some pieces, which must then be thrown away.
    """
    chunks: Iterator[bytes] = map(bytes, pieces)
    head = b""
    while len(head) < foreign.HEAD_BYTES and (chunk := next(chunks, None)) is not None:
        head += chunk
    chunks = chain([head], chunks)
    try:
        if (format := format_of_content(head)) and format not in ("npy", "pfm", *SCIENTIFIC):
            yield _strip_image(b"".join(chunks), format, name)
        elif check := foreign.whole_file_check(head):
            data = b"".join(chunks)
            with reading("foreign"):
                check(data)
            yield data
        else:
            foreign.check_head(head[: foreign.HEAD_BYTES], name)
            yield from marks.scanned(chunks)
    except UnstrippableError as reason:
        raise refusal(str(reason)) from None
    except ImageError as error:
        raise refusal("it is damaged, and may hold private metadata anywhere") from error


def _strip_image(data: bytes, format: str, name: str) -> bytes:
    module = importlib.import_module(f"{__package__}.{format}")  # on first use, like the readers
    with reading(format):
        bare: bytes = module.strip(data)
    if not data.startswith(bare):
        return bare
    if not (trailer := trailing_data(data[len(bare) :])):
        return data
    if not is_image_name(name):  # a Zarr shard starts with its first chunk, and needs the rest
        raise UnstrippableError(f"it is not named as a picture, and {trailer}")
    return bare
