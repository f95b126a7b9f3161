"""Frozen files, made by scripts/make_golden_*.py. Every release must decode them alike."""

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


def short_hash(data):
    return hashlib.sha256(data).hexdigest()[:16]


def array_hash(data, model=None):
    """That of the `.npy` file which a container gives."""
    return short_hash(imgcomp.decode_file(data, model, format="npy"))


class Folder:
    """Files that are each called `NAME-HASH`, after what decoding must give."""

    def __init__(self, name):
        self.path = FOLDER / name
        self.files = {path.stem.split("-")[0]: path for path in self.path.glob("*-*")}

    def __getitem__(self, name):
        return self.files[name].read_bytes()

    def hash_of(self, name):
        return self.files[name].stem.split("-")[1]

    def missing(self, cases):
        """The (name, case) pairs that have no file yet. A frozen file is never made again."""
        return [(name, case) for name, case in cases.items() if name not in self.files]

    def add(self, name, data, hash, suffix=".imgc"):
        (self.path / f"{name}-{hash}{suffix}").write_bytes(data)
