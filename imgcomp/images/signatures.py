"""The bytes that each image format starts with."""

import re

_SIGNATURES = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)"
    rb"|(?P<jpeg>\xff\xd8\xff)"
    rb"|(?P<tiff>II[*+]\0|MM\0[*+])"
    rb"|(?P<webp>RIFF....WEBP)"
    rb"|(?P<avif>....ftyp(?:....){0,8}avi[fs])"
    rb"|(?P<bmp>BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0)"
    rb"|(?P<gif>GIF8[79]a)"
    rb"|(?P<pnm>P[1-6]\s+(?:#|\d+\s+[\d#]))"
    rb"|(?P<npy>\x93NUMPY)",
    re.DOTALL,
)
SIGNATURE_BYTES = 64


def format_of_content(data: bytes) -> str | None:
    signature = _SIGNATURES.match(data, 0, SIGNATURE_BYTES)
    return signature.lastgroup if signature else None
