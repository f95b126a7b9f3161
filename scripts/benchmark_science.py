"""Sizes and speeds for a DICOM series in a pack, beside tar.xz, and for a slide of JPEG tiles."""

import argparse
import io
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np
import pydicom
import tifffile
from PIL import Image
from pydicom.data import get_testdata_file

import imgcomp

TILE = 240
LAYOUTS = {"YCbCr 4:2:0": {"subsampling": 2}, "RGB": {"keep_rgb": True}}


def write_series(stack: np.ndarray, header: Path, folder: Path) -> None:
    """A file for each slice, under a real scanner's header, with what varies between slices."""
    file, random = pydicom.dcmread(header), np.random.default_rng(0)
    file.pop("DataSetTrailingPadding", None)
    file.Rows, file.Columns = stack.shape[1:]
    file.BitsAllocated, file.BitsStored, file.HighBit = 16, 16, 15
    file.PixelRepresentation = int(stack.dtype.kind == "i")
    for number, pixels in enumerate(stack, 1):
        uid = pydicom.uid.generate_uid(entropy_srcs=[str(random.random())])
        file.SOPInstanceUID = file.file_meta.MediaStorageSOPInstanceUID = uid
        file.InstanceNumber, file.SliceLocation = number, f"{number * 1.37 - 70:.6f}"
        file.ImagePositionPatient = ["-125.0", "-123.540457", file.SliceLocation]
        file.ContentTime = f"1130{number:02}.{random.integers(10**6):06}"
        file.WindowCenter, file.WindowWidth = round(pixels.mean()), round(4 * pixels.std())
        file.PixelData = pixels.astype("<u2").tobytes()
        file.save_as(folder / f"IM{number:06}")


def measure_series(stack: np.ndarray, header: Path) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "series")).mkdir()
        write_series(stack, header, folder)
        with tarfile.open(archive := Path(scratch, "series.tar.xz"), "w:xz") as tar:
            tar.add(folder, "series")
        command = [sys.executable, "-m", "imgcomp", "encode", "series", "-o", "series.imgp"]
        subprocess.run(command, cwd=scratch, check=True, capture_output=True)
        ours, theirs = Path(scratch, "series.imgp").stat().st_size, archive.stat().st_size
    bare = sum(len(imgcomp.encode(pixels)) for pixels in stack)
    return f"{theirs:,} | {ours:,} | {1 - ours / theirs:.1%} | {(ours - bare) / len(stack):.0f}"


def slide_of(pixels: np.ndarray, **options: object) -> bytes:
    """Three levels of tiles at quality 70 that share their tables, as Aperio's scanners write."""

    def saved(tile: np.ndarray, part: int) -> bytes:
        Image.fromarray(tile).save(
            file := io.BytesIO(), "JPEG", quality=70, streamtype=part, **options
        )
        return file.getvalue()

    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        for level in (np.asarray(Image.fromarray(pixels).reduce(n)) for n in (1, 4, 16)):
            padded = np.pad(level, ((0, TILE), (0, TILE), (0, 0)), constant_values=255)
            corners = np.ndindex(*(-(-side // TILE) for side in level.shape[:2]))
            tiles = (padded[y * TILE :, x * TILE :][:TILE, :TILE] for y, x in corners)
            writer.write(
                (saved(tile, 2) for tile in tiles),
                shape=level.shape,
                dtype="u1",
                tile=(TILE, TILE),
                compression="jpeg",
                compressionargs={"outcolorspace": "RGB"} if "keep_rgb" in options else None,
                jpegtables=saved(level[:TILE, :TILE], 1),
                description="Aperio Image Library v12|AppMag = 20",
                metadata=None,
            )
    return file.getvalue()


def measure_slide(slide: bytes) -> str:
    imgcomp.encode_file(slide, threads=1)  # loads the kernels
    start, data = time.process_time(), imgcomp.encode_file(slide, threads=1)
    middle, back = time.process_time(), imgcomp.decode_file(data, threads=1)
    seconds = middle - start, time.process_time() - middle
    assert back == slide
    rates = " | ".join(f"{len(slide) / 1e6 / taken:.1f} MB/s" for taken in seconds)
    return f"{len(slide):,} | {1 - len(data) / len(slide):.1%} | {rates}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--volumes", type=Path, nargs="*", default=[], help=".npz files of stacks")
    parser.add_argument("--headers", type=Path, nargs="*", help="DICOM files; by default a GE CT's")
    parser.add_argument("--pictures", type=Path, nargs="*", default=[], help="to make slides of")
    arguments = parser.parse_args()
    print("stack | header | tar.xz | pack | saving | bytes a file besides its samples")
    for path in arguments.volumes:
        for header in arguments.headers or [Path(get_testdata_file("CT_small.dcm"))]:
            print(path.stem, "|", header.stem, "|", measure_series(np.load(path)["data"], header))
    print("picture | tiles | slide | saving | encoding | decoding")
    for path in arguments.pictures:
        pixels = np.asarray(Image.open(path).convert("RGB"))
        for name, options in LAYOUTS.items():
            print(path.stem, "|", name, "|", measure_slide(slide_of(pixels, **options)))


if __name__ == "__main__":
    main()
