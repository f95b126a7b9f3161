import bz2
import gzip
import io
import lzma
import tarfile
import zipfile

import imagecodecs
import numpy as np
import pytest
from images.image_files import chunk, noise, npy_file, pillow, pillow_file, png_file
from PIL import Image, ImageCms, ImageOps, ImageSequence, PngImagePlugin

import imgcomp
from imgcomp.formats.container import Section, read_container, write_container
from imgcomp.images import open_image, read_array
from imgcomp.images.stripping import strip_file, strip_stream

ICC = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/">secret place</x:xmpmeta>'
FRAMES = [Image.fromarray(np.roll(noise(24, 32, 3), shift, 0)) for shift in range(3)]
ANIMATION = {"save_all": True, "append_images": FRAMES[1:], "duration": 70, "loop": 3}
JPEG = pillow_file(FRAMES[0], "JPEG")


def exif(orientation=6):
    tags = Image.Exif()
    tags.update({274: orientation, 315: "secret name", 34853: {18: "secret datum"}})
    return tags.tobytes()


def segment(marker, content):
    return bytes([0xFF, marker]) + (len(content) + 2).to_bytes(2) + content


def shown(data):
    image = pillow(data)
    return image.info.get("icc_profile"), [
        (ImageOps.exif_transpose(frame).convert("RGBA").tobytes(), frame.info.get("duration"))
        for frame in ImageSequence.Iterator(image)
    ]


def strip(data):
    bare = strip_file(data, "a.jpg")
    assert b"secret" not in bare
    assert strip_file(bare, "a") == bare
    return bare


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("JPEG", {"progressive": True}),
        ("PNG", ANIMATION),
        ("WEBP", {}),
        ("WEBP", ANIMATION),
        ("AVIF", {}),
        ("AVIF", ANIMATION),
        ("GIF", ANIMATION),
        ("BMP", {}),
        ("PPM", {}),
    ],
)
def test_a_picture_looks_the_same_without_its_metadata(format, options, orientation):
    if (format, options, orientation) == ("AVIF", ANIMATION, 6):
        pytest.importorskip("PIL", "12.0")  # 11.3 crashes as it writes this
    text = PngImagePlugin.PngInfo()
    text.add_text("Author", "secret")
    notes = {"exif": exif(orientation), "xmp": XMP, "comment": b"secret", "pnginfo": text}
    data = pillow_file(FRAMES[0], format, icc_profile=ICC, **notes, **options)
    bare = strip(data + b"a secret trailer")
    assert shown(bare) == shown(data)
    assert pillow(bare).info.get("loop") == pillow(data).info.get("loop")
    assert dict(pillow(bare).getexif()) in ({}, {274: 6})


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "PPM", "TIFF"])
@pytest.mark.parametrize("padding", [b"", bytes(5)])
def test_a_picture_without_metadata_keeps_its_bytes(format, padding):
    data = pillow_file(FRAMES[0], format, icc_profile=ICC, dpi=(300, 300)) + padding
    assert strip_file(data, "a") == data


@pytest.mark.parametrize(("format", "missing"), [("JPEG", 2), ("GIF", 1), ("PNG", 12)])
def test_the_end_marker_may_be_missing(format, missing):
    plain, data = (pillow_file(FRAMES[0], format, comment=c)[:-missing] for c in (b"", b"secret"))
    assert strip(plain) == plain
    assert np.array_equal(read_array(strip(data)), read_array(plain))


def test_a_jpeg_loses_all_but_its_own_coded_data():
    plain = pillow_file(FRAMES[0].convert("CMYK"), "JPEG", progressive=True)
    last_scan = plain.rindex(b"\xff\xda")
    notes = segment(0xFE, b"secret") + b"secret junk" + segment(0xE0, b"JFXX\0\x10" + JPEG)
    data = plain[:2] + notes + plain[2:last_scan] + notes + plain[last_scan:]
    assert strip(data + JPEG + b"\0\0\0\x18ftypmp42") == plain
    thumbnail = segment(0xE0, JPEG[6:18] + b"\2\1secret")
    assert strip(JPEG[:2] + thumbnail + JPEG[20:]) == JPEG
    two = pillow_file(FRAMES[0], "MPO", save_all=True, append_images=FRAMES[1:], exif=exif(1))
    assert strip(two) == JPEG


@pytest.mark.parametrize("format", ["JPEG", "WEBP"])
def test_an_orientation_in_xmp_stays(format):
    data = pillow_file(FRAMES[0], format, xmp=b'<a tiff:Orientation="8" b="secret"/>')
    assert ImageOps.exif_transpose(pillow(strip(data))).size == (24, 32)


@pytest.mark.parametrize(
    ("data", "bare"),
    [
        (b"P5\n# secret\n2 1 # secret\n255\n#\n", b"P5\n2 1 \n255\n#\n"),
        (b"P5 1 1 255#secret\n\n", b"P5 1 1 255\n\n"),
        (b"P4 9 1\n##P4\n#secret\n9 1\n##", b"P4 9 1\n##P4\n9 1\n##"),
        (b"P2\n2 1\n9\n1 # secret\n2\nsecret", b"P2\n2 1\n9\n1 \n2\n"),
    ],
)
def test_pnm_loses_its_comments(data, bare):
    assert strip(data) == bare
    assert np.array_equal(read_array(bare), read_array(data.removesuffix(b"secret")))


def test_bmp_loses_what_lies_before_its_samples():
    plain = pillow_file(FRAMES[0], "BMP")
    data = plain[:10] + (60).to_bytes(4, "little") + plain[14:54] + b"secret" + plain[54:]
    assert shown(strip(data)) == shown(plain)


@pytest.mark.parametrize("offset", [0, 54])
def test_a_bmp_whose_offset_leaves_out_its_palette_keeps_its_samples(offset):
    plain = pillow_file(FRAMES[0].quantize(), "BMP")
    data = plain[:10] + offset.to_bytes(4, "little") + plain[14:]
    assert shown(strip(data + b"secret")) == shown(plain)


def test_an_avif_sequence_loses_its_dates():
    data = bytearray(pillow_file(FRAMES[0], "AVIF", **ANIMATION))
    for box in b"mvhd", b"tkhd", b"mdhd":
        at = data.index(box) + 8
        data[at : at + 6] = b"secret"
    assert len(shown(strip(bytes(data)))[1]) == 3


def archive(kind, name, content):
    file = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as packed:
            packed.writestr(name, content)
    elif kind == "gz":
        with gzip.GzipFile(name, "w", fileobj=file) as packed:
            packed.write(content)
    else:
        with tarfile.open(fileobj=file, mode="w") as packed:
            packed.addfile(tarfile.TarInfo(name))
    return file.getvalue()


PHOTO = pillow_file(FRAMES[0], "JPEG", exif=exif())
JP2 = pillow_file(FRAMES[0], "JPEG2000")
TAR = archive("tar", "a.jpg", b"") + noise(200_000, top=9).tobytes()
REFUSED = {
    "heic": pillow_file(FRAMES[0], "AVIF", exif=exif()).replace(b"avif", b"heic"),
    "jp2": JP2 + b"\0\0\0\x0exml secret",
    "j2k": pillow_file(FRAMES[0], "JPEG2000", no_jp2=True, comment="secret"),
    "jxl": b"\0\0\0\x0cJXL \r\n\x87\n\0\0\0\x0ebrobsecret",
    "orf": b"IIRO\x08\0\0\0",
    "psd": b"8BPS\0\x01" + bytes(30),
    "dicom": bytes(128) + b"DICM",
    "mp4": b"\0\0\0\x18ftypmp42" + bytes(12),
    "pdf": pillow_file(FRAMES[0], "PDF"),
    "zip": archive("zip", "a.jpg", PHOTO),
    "tar": TAR,
    "tar.gz": gzip.compress(TAR),
    "tar.bz2": bz2.compress(TAR),
    "tar.xz": lzma.compress(TAR),
    "tar.zst": imagecodecs.zstd_encode(TAR),
    "jpg.gz": gzip.compress(JPEG),
    "renamed gz": archive("gz", "secret.csv", b"1,2"),
    "xmp": XMP,
    "UTF-16 xmp": XMP.decode().encode("utf-16"),
    "exif block": exif(),
    "AppleDouble": b"\0\x05\x16\x07\0\x02\0\0Mac OS X",
    "Thumbs.db": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
    "imgp": b"\x8dIMGP\x01",
    "records": bytes(1 << 21) + PHOTO,
    "aux.xml": b'<PAMDataset><Metadata><MDI key="EXIF_GPSLatitude">1</MDI>',
    "shard of pictures": JPEG + JPEG + bytes(range(36)),
    "cut webp": pillow_file(FRAMES[0], "WEBP", **ANIMATION)[:-99],
    "samples like a jpeg": b"\xff\xd8\xff\xfe\0\3a\xff\xd9",
    "cut jpeg": PHOTO[:40],
    "critical chunk": png_file(1, 1, 8, 0, [b"a"], before=chunk(b"NOTE", b"secret")),
}
PASSED = {
    "empty": b"",
    "labels": b"0 0.5 0.5 0.1 0.2\n",
    "json": b'{"file_name": "a.jpg", "date": "2020"}',
    "world file": b"1\n0\n0\n-1\n500000\n4000000\n",
    "aux.xml": b"<PAMDataset><GeoTransform>1, 2</GeoTransform></PAMDataset>",
    "npy": npy_file(noise(4, 5)),
    "npz": archive("zip", "arr_0.npy", npy_file(noise(4, 5))),
    "raw chunk": noise(3000).tobytes(),
    "counts": np.array([2, 0, 4, 0, 1], "<u2").tobytes(),
    "flat chunk": b"G" * 3000,
    "zstd chunk": imagecodecs.zstd_encode(noise(300_000, top=9)),
    "gzip chunk": gzip.compress(noise(3000)),
    "not gzip": b"\x1f\x8b\x08" + noise(99).tobytes(),
    "own gz": archive("gz", "labels.csv", b"1,2"),
    "jp2": JP2,
    "heic": pillow_file(FRAMES[0], "AVIF").replace(b"avif", b"heic"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_what_cannot_be_stripped_is_an_error(kind):
    with pytest.raises(imgcomp.OutputError, match="cannot remove this file's metadata: it"):
        strip_file(REFUSED[kind], "notes.txt")


@pytest.mark.parametrize("kind", PASSED)
def test_plain_files_pass(kind):
    assert strip_file(PASSED[kind], "folder/labels.csv.gz") == PASSED[kind]


def test_a_container_passes_only_without_metadata():

    sections = read_container(bare := imgcomp.encode(noise(4, 4), lossless=True))
    shard = write_container({Section.PIXELS: sections[Section.PIXELS]}) * 2
    for data in bare, shard:
        assert strip_file(data, "0.0") == data
    notes = {Section.SOURCE: open_image(PHOTO).description.to_bytes()}
    for data in write_container(sections | notes), write_container({Section.STORED: b"a"}):
        with pytest.raises(imgcomp.OutputError, match="imgcomp file"):
            strip_file(data, "a.imgc")


def test_a_stream_is_scanned_as_it_comes_and_across_its_pieces():
    pieces = iter([bytes(1 << 20), b"a", XMP[:25], XMP[25:]])
    stream = strip_stream(pieces, "a")
    assert (len(next(stream)), next(stream)) == (1 << 20, b"a")
    with pytest.raises(imgcomp.OutputError, match="XMP"):
        list(stream)
    assert b"".join(strip_stream((bytes([byte]) for byte in PHOTO), "a")) == strip(PHOTO)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "PPM", "TIFF"])
def test_a_damaged_picture_is_stripped_or_refused(format, random):
    data, outcomes = pillow_file(FRAMES[0].resize((8, 8)), format, exif=exif()), set()
    for _ in range(150):
        bad = np.frombuffer(data, np.uint8).copy()
        bad[random.integers(4, min(len(bad), 400), 2)] = random.integers(0, 256, 2)
        try:
            bare = strip_file(bad[: random.choice([len(bad), 14, 60])].tobytes(), "a")
        except imgcomp.OutputError:
            outcomes.add("refused")
        else:
            outcomes.add("stripped")
            assert strip_file(bare, "a") == bare
    assert "stripped" in outcomes
