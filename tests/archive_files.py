"""Tar and zip archives, made and read by the standard library."""

import io
import tarfile

import numpy as np
from PIL import Image


def image_file(seed, format="png", side=16):
    steps = np.random.default_rng(seed).integers(0, 9, (side, side, 3))
    Image.fromarray(steps.cumsum(axis=1).astype(np.uint8)).save(file := io.BytesIO(), format)
    return file.getvalue()


def write_tar(path, members, mode="w"):
    """A member is a name, its bytes, and perhaps further fields of its header."""
    with tarfile.open(path, mode) as archive:
        for name, data, *more in members:
            member = tarfile.TarInfo(name)
            member.size = len(data)
            for field, value in dict(*more).items():
                setattr(member, field, value)
            archive.addfile(member, io.BytesIO(data))


def read_tar(path):
    """Each member's name, mode, time and bytes, which a folder lacks."""
    with tarfile.open(path) as archive:
        return [
            (
                member.name,
                member.mode,
                member.mtime,
                (file := archive.extractfile(member)) and file.read(),
            )
            for member in archive
        ]
