"""PNG, animated or not: the chunks of samples as they are, with those that give them meaning."""

from imgcomp.images.description import Description
from imgcomp.images.metadata import Metadata
from imgcomp.images.png import read_chunks
from imgcomp.images.png_samples import SIGNATURE, chunk
from imgcomp.images.source import damaged
from imgcomp.images.stripping.description import KEPT_CHUNKS, appearance
from imgcomp.images.stripping.refusal import UnstrippableError

_KEPT = {b"CgBI", b"IHDR", b"IDAT", b"IEND", b"acTL", b"fcTL", b"fdAT", *KEPT_CHUNKS}


def strip(data: bytes) -> bytes:
    chunks, _ = read_chunks(memoryview(data))
    if all(name != b"IDAT" for name, _ in chunks):
        raise damaged("png")
    notes = [(name, bytes(content)) for name, content in chunks if name not in _KEPT]
    for name, _ in notes:
        if name[:1].isupper():
            raise UnstrippableError(f"it needs its {name.decode()} chunk, of an unknown kind")
    shown = appearance(Metadata.of(Description("png", tuple(notes)))).to_records()
    pieces = [SIGNATURE]
    for name, content in chunks:
        if name in _KEPT or notes == shown:
            pieces.append(chunk(name, content))
        if name == b"IHDR" and notes != shown:
            pieces += [chunk(*record) for record in shown]
    return b"".join(pieces)
