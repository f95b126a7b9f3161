"""Frozen files, made by scripts/make_golden_files.py. Every release must decode them alike."""

import hashlib
import json
from pathlib import Path

import imgcomp

FOLDER = Path(__file__).parent
MANIFEST = json.loads((FOLDER / "manifest.json").read_text())


def described(pixels):
    """The type, the shape, and the SHA-256 of the little-endian samples."""
    digest = hashlib.sha256(pixels.astype(pixels.dtype.newbyteorder("<")).tobytes()).hexdigest()
    return f"{pixels.dtype} {'x'.join(map(str, pixels.shape))} {digest}"


def contents(name):
    return (FOLDER / f"{name}.imgc").read_bytes()


def model_of(name):
    model = MANIFEST[name]["model"]
    return imgcomp.load_model(FOLDER / f"{model}.imgm") if model else None


def decoded(name, threads=1):
    return imgcomp.decode(contents(name), model_of(name), threads=threads)
