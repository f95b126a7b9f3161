"""Small DICOM, NIfTI, FITS and MRC files, and slides, as their own libraries write them."""

import gzip
import io
import tempfile
from functools import cache
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from jpeg_files import picture
from PIL import Image
from uncompressed_files import pillow, tiff, written

IMPLICIT, EXPLICIT, BIG_ENDIAN = "1.2.840.10008.1.2", "1.2.840.10008.1.2.1", "1.2.840.10008.1.2.2"
JPEG, JPEG_LS = "1.2.840.10008.1.2.4.50", "1.2.840.10008.1.2.4.80"
JPEG_2000 = "1.2.840.10008.1.2.4.90"


def volume(*shape, dtype="i2", top=1000):
    """Smooth with a little noise, which general compression does badly on."""
    ramp = sum(np.sin(axis / 7) for axis in np.indices(shape)) / len(shape)
    noisy = (ramp + 1) * 0.48 * top + np.random.default_rng(0).random(shape) * 0.004 * top
    return (noisy - top // 2 * (np.dtype(dtype).kind != "u")).astype(dtype)


def dicom(pixels, syntax=EXPLICIT, *, data=None, channels=1, preamble=True, **tags):
    """`pixels` is (frames, H, W) or (frames, H, W, C). `data` stands in for their bytes."""
    import pydicom

    file = pydicom.Dataset()
    file.SOPClassUID, file.SOPInstanceUID = "1.2.840.10008.5.1.4.1.1.7", "1.2.3.4"
    file.PatientName, file.Modality = "Doe^Jane", "OT"
    file.NumberOfFrames, file.Rows, file.Columns = pixels.shape[:3]
    file.SamplesPerPixel = channels
    file.PhotometricInterpretation = "RGB" if channels == 3 else "MONOCHROME2"
    file.BitsAllocated = file.BitsStored = 8 * pixels.itemsize
    file.PixelRepresentation = int(pixels.dtype.kind == "i")
    file.update(tags)
    if data is None:
        data = pixels.astype(pixels.dtype.newbyteorder("><"[syntax != BIG_ENDIAN])).tobytes()
    name = {"f4": "FloatPixelData", "f8": "DoubleFloatPixelData"}.get(pixels.dtype.str[1:])
    setattr(file, name or "PixelData", data)
    if preamble:
        file.file_meta = pydicom.dataset.FileMetaDataset()
        file.file_meta.TransferSyntaxUID = syntax
    encoding = {"implicit_vr": syntax == IMPLICIT, "little_endian": syntax != BIG_ENDIAN}
    return written(pydicom.dcmwrite, file, enforce_file_format=preamble, **encoding)


def encapsulated(pixels, frames, syntax, fragments=1, **tags):
    from pydicom.encaps import encapsulate

    return dicom(pixels, syntax, data=encapsulate(frames, fragments), **tags)


def dicom_series(count, notes=3000, seed=0, compressed=False, repeats=1):
    """Files whose headers differ in a few elements, and share `notes` bytes that do not shrink."""
    shared = np.random.default_rng(seed).bytes(notes) * repeats
    for number in range(count):
        pixels = (CT[:1] + 500 + number).astype("u2")
        tags = {"InstanceNumber": 7**number % 10**9, "ICCProfile": shared}
        frames = _frames(pixels, imagecodecs.jpegls_encode)
        yield encapsulated(pixels, frames, JPEG_LS, **tags) if compressed else dicom(pixels, **tags)


def nifti(voxels, version=1, order="<", **fields):
    """`voxels` has the axes of pages, the reverse of nibabel's."""
    import nibabel

    kind = nibabel.Nifti2Image if version == 2 else nibabel.Nifti1Image
    header = kind.header_class(endianness=order)
    header.set_data_dtype(voxels.dtype)
    header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"a remark"))
    data = kind(voxels.T, np.eye(4), header).to_bytes()
    header = kind.header_class(data[: header.sizeof_hdr], check=False)
    for name, value in fields.items():
        header[name] = value
    return header.binaryblock + data[header.sizeof_hdr :]


def fits(*arrays, table=False, checksum=False, **cards):
    from astropy.io import fits

    units = fits.HDUList([fits.PrimaryHDU(arrays[0]), *map(fits.ImageHDU, arrays[1:])])
    units[0].header.update(cards)
    if table:
        units.insert(1, fits.BinTableHDU(np.zeros(9, [("flux", "f4")])))
    return written(units.writeto, checksum=checksum)


def mrc(array, extended=0):
    import mrcfile

    with tempfile.TemporaryDirectory() as folder:
        with mrcfile.new(path := Path(folder, "a.mrc"), array) as file:
            file.set_extended_header(np.arange(extended, dtype="u1").view("V1"))
            file.header.label[0] = b"no date"
        return path.read_bytes()


def jpeg_tiles(pixels, side, **options):
    """Tables, and the tiles that inherit them, as libtiff writes both."""
    tiles = []
    for top, left in np.ndindex(pixels.shape[0] // side, pixels.shape[1] // side):
        tile = Image.fromarray(pixels[top * side :, left * side :][:side, :side])
        tiles.append(written(tile.save, "JPEG", streamtype=2, **options))
    return written(tile.save, "JPEG", streamtype=1, **options), tiles


def slide(pixels, side=48, label=True, **options):
    """Like Aperio's: two levels of JPEG tiles, a thumbnail in JPEG strips, and a raw label."""
    options = {"quality": 70, "subsampling": 2} | options
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        for level in pixels, pixels[::2, ::2]:
            tables, tiles = jpeg_tiles(level, side, **options)
            writer.write(
                iter(tiles),
                shape=(*(n // side * side for n in level.shape[:2]), 3),
                dtype="u1",
                tile=(side, side),
                compression="jpeg",
                jpegtables=tables,
                description="Aperio Image Library v12|AppMag = 20",
                metadata=None,
            )
        writer.write(pixels[:90, :70], compression="jpeg", rowsperstrip=16, metadata=None)
        if label:
            writer.write(pixels[:30, :40], metadata=None)
    return file.getvalue()


def series(*arrays, **options):
    with tifffile.TiffWriter(file := io.BytesIO(), byteorder=">") as writer:
        for array in arrays:
            writer.write(array, photometric="minisblack", **options)
    return file.getvalue()


def _frames(pixels, encode, **options):
    return [bytes(encode(frame, **options)) for frame in pixels]


def _halved(pixels):
    return pixels.reshape(-1, 6)[:, [0, 3, 1, 2]].tobytes()


CT, BYTES = volume(3, 41, 37), volume(3, 41, 37, dtype="u1", top=255)
RGB, BITS = volume(2, 40, 36, 3, dtype="u1", top=255), (volume(3, 120, 109) > 0).astype("u1")
CINE = np.stack([picture(96, 192)[:, at : at + 64] for at in (0, 64, 128)])
YBR = RGB.copy()
YBR[:, :, 1::2, 1:] = YBR[:, :, ::2, 1:]
_RGB_TYPE = [("R", "u1"), ("G", "u1"), ("B", "u1")]

# Each gives a file and its pages, whose samples the container holds.
PLACED = {
    "explicit.dcm": lambda: (dicom(CT[:1]), CT[0]),
    "implicit.dcm": lambda: (dicom(CT, IMPLICIT), CT),
    "big-endian.dcm": lambda: (dicom(CT, BIG_ENDIAN), CT),
    "no preamble": lambda: (dicom(CT, IMPLICIT, preamble=False), CT),
    "no preamble, explicit": lambda: (dicom(CT, preamble=False), CT),
    "prefix alone": lambda: (dicom(CT)[128:], CT),
    "also a TIFF": lambda: (b"II*\0" + dicom(CT)[4:], CT),
    "odd length.dcm": lambda: (dicom(BYTES, DataSetTrailingPadding=bytes(20)), BYTES),
    "overlay.dcm": lambda: (dicom(CT, RedPaletteColorLookupTableData=bytes(range(64))), CT),
    "rgb.dcm": lambda: (dicom(RGB, channels=3, PlanarConfiguration=0), RGB),
    "planar.dcm": lambda: (
        dicom(RGB, data=RGB.transpose(0, 3, 1, 2).tobytes(), channels=3, PlanarConfiguration=1),
        RGB,
    ),
    "twelve bits.dcm": lambda: (dicom(CT, BitsStored=12), CT),
    "bare sign.dcm": lambda: (dicom(CT & 4095, BIG_ENDIAN, BitsStored=12), CT),
    "one bit.dcm": lambda: (
        dicom(BITS, data=np.packbits(BITS, bitorder="little").tobytes(), BitsAllocated=1),
        BITS,
    ),
    "dose.dcm": lambda: (dicom(dose := volume(3, 41, 37, dtype="u4", top=10**5)), dose),
    "float.dcm": lambda: (dicom(CT.astype("f4")), CT.astype("f4")),
    "double.dcm": lambda: (dicom(CT.astype("f8")), CT.astype("f8")),
    "one.nii": lambda: (nifti(CT), CT),
    "two.nii": lambda: (nifti(CT.astype("f4"), 2, ">"), CT.astype("f4")),
    "time.nii": lambda: (nifti(np.stack([CT, CT + 5])), np.concatenate([CT, CT + 5])),
    "colour.nii": lambda: (nifti(RGB.view(_RGB_TYPE)[..., 0]), RGB),
    "cube.fits": lambda: (fits(CT.astype("f4")), CT.astype("f4")),
    "unsigned.fits": lambda: (fits(deep := volume(41, 37, dtype="u2", top=60000)), deep),
    "signed bytes.fits": lambda: (fits(tiny := volume(41, 37, dtype="i1", top=250)), tiny),
    "units.fits": lambda: (fits(None, CT[0], BYTES[0, 5:], CT[1], table=True), CT[:2]),
    "stack.mrc": lambda: (mrc(CT, extended=100), CT),
    "big-endian.map": lambda: (mrc(CT.astype(">f4")), CT.astype("f4")),
    "complex.mrc": lambda: (mrc(CT.astype("c8")), np.stack([CT, 0 * CT], -1).astype("f4")),
    "old.rec": lambda: (mrc(CT).replace(b"MAP ", bytes(4)), CT),
}
# These have their pages only in the file. None stands for pages that JPEG changed, or that differ.
INSERTED = {
    "cine.dcm": lambda: (
        encapsulated(CINE, _frames(CINE, imagecodecs.jpeg8_encode), JPEG, channels=3),
        None,
    ),
    "fragments.dcm": lambda: (
        encapsulated(CINE, _frames(CINE, imagecodecs.jpeg8_encode), JPEG, 9, channels=3),
        None,
    ),
    "halved.dcm": lambda: (
        dicom(YBR, data=_halved(YBR), channels=3, PhotometricInterpretation="YBR_FULL_422"),
        YBR,
    ),
    "slide.svs": lambda: (slide(picture(192, 288)), None),
    "strips.tif": lambda: (
        written(
            Image.fromarray(picture(200, 150)).save, "TIFF", compression="jpeg", strip_size=4000
        ),
        None,
    ),
    "tiles.tif": lambda: (tiff(picture(200, 150), compression="jpeg", tile=(64, 64)), None),
    "series.tif": lambda: (series(CT, BYTES[0], CT[0, 9:].astype("f4")), None),
    "bits.tif": lambda: (series(BITS[0] > 0, np.kron(BITS[1], np.ones((3, 3))) > 0), None),
    "two.pgm": lambda: (pillow(BYTES[0], "PPM") + pillow(volume(50, 60, dtype="u2"), "PPM"), None),
    "tiled series.tif": lambda: (series(volume(64, 64), volume(32, 96), tile=(32, 32)), None),
}


@cache
def specimen(name):
    if name == "one.nii.gz":
        return gzip.compress(nifti(CT), mtime=7), CT
    return (PLACED | INSERTED)[name]()
