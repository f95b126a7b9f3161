import io

import imagecodecs
import numpy as np
import pytest
from jpeg_files import KINDS, by_libjpeg, jpeg, picture, plainly_written, saved, taken_apart
from PIL import Image
from reference import segments as reference
from scipy.fft import idctn

from imgcomp.coders.jpeg.bitstream import UnusableJpegError, from_outline, read_stream, scans
from imgcomp.coders.jpeg.bitstream.huffman import STANDARD_TABLES, optimal_table


def written_again(data, threads=1):
    start, stream, end = taken_apart(data, threads)
    again = from_outline(stream.outline(), end - start, 1 << 24)
    again.coefficients = stream.coefficients
    return data[:start] + b"".join(again.write(threads)) + data[end:]


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_written_again_by_both_writers(kind):
    data = jpeg(kind)
    assert taken_apart(data)[2] == len(data.removesuffix(b"\xff\xd9"))
    assert written_again(data) == plainly_written(data) == data


@pytest.mark.parametrize("kind", KINDS)
def test_the_work_may_be_cut_anywhere(kind, monkeypatch):
    monkeypatch.setattr(scans, "_BLOCKS_READ_AT_ONCE", 1)
    monkeypatch.setattr(scans, "_BLOCKS_WRITTEN_AT_ONCE", 13)
    assert written_again(jpeg(kind), threads=3) == jpeg(kind)


@pytest.mark.parametrize(
    ("kind", "source"),
    [
        ("a scan for each component", "4:2:0"),
        ("padded with zeros", "4:2:0"),
        ("fill bytes", "4:2:0"),
        ("spare runs of zeros", "4:2:0"),
        ("padded at random", "grey"),
        ("no end-of-band runs", "progressive"),
        ("broken end-of-band runs", "progressive"),
    ],
)
def test_libjpeg_sees_the_same_picture_in_the_irregular_files(kind, source):
    pictures = [imagecodecs.jpeg8_decode(jpeg(name)) for name in (kind, source)]
    assert jpeg(kind) != jpeg(source)
    assert np.array_equal(*pictures)


@pytest.mark.parametrize("progressive", [False, True])
def test_the_coefficients_are_those_of_the_picture(progressive):
    data = saved(mode="L", progressive=progressive)
    (grey,) = taken_apart(data)[1].components()
    zigzag = sorted(np.ndindex(8, 8), key=lambda p: (sum(p), p[1 - sum(p) % 2]))
    blocks = np.zeros((*grey.coefficients.shape[:2], 8, 8))
    blocks[..., *np.transpose(zigzag)] = grey.coefficients * grey.quantisation
    pixels = np.block([list(row) for row in idctn(blocks, axes=(2, 3), norm="ortho")]) + 128
    assert np.abs(pixels.clip(0, 255)[:53, :75] - Image.open(io.BytesIO(data))).max() < 1.5


@pytest.mark.parametrize("kind", ["padded with zeros", "no end-of-band runs"])
def test_a_writers_habit_costs_one_change_a_scan(kind):
    assert max(len(odd) for _, odd in taken_apart(jpeg(kind))[1].scans) <= 5


@pytest.mark.parametrize("pattern", [0, 255])
def test_runs_as_long_as_libjpeg_makes_them(pattern):
    """It ends a run at 32767 blocks, and when a thousand correction bits are waiting."""
    pixels = np.tile(np.array([0, pattern], np.uint8), (8 * 182, 4 * 182))
    data = saved(pixels, "L", progressive=True)
    assert written_again(data) == data


def test_the_standard_tables_are_libjpegs():
    theirs = {table.by_length + table.symbols for table in reference.standard_tables().values()}
    assert set(STANDARD_TABLES.values()) == theirs


def test_optimal_tables_are_rebuilt_as_by_the_plain_decoder(random):
    for spread in (0, 2, 12, 30):  # the widest need their depth limited
        counts = np.exp2(random.uniform(0, spread, 256)).astype(np.int64) * (
            random.random(256) < 0.4
        )
        (table,) = reference.read_tables(b"\x80")
        table.counts = {symbol: count for symbol, count in enumerate(counts.tolist()) if count}
        reference.rebuild(table)
        assert optimal_table(counts) == table.by_length + table.symbols


def test_libjpegs_optimal_tables_are_left_out():
    stream = taken_apart(jpeg("progressive"))[1]
    assert {table.content for scan, _ in stream.scans for table in scan.tables.values()} == {None}


def with_size(data, height, width):
    at = data.index(b"\xff\xc0") + 5
    return data[:at] + height.to_bytes(2) + width.to_bytes(2) + data[at + 4 :]


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (saved()[:-200], "ends early"),
        (with_size(saved(), 65000, 65000), "ends early"),
        (with_size(saved(), 0, 75), "height"),
        (
            saved(restart_marker_blocks=3).replace(b"\xff\xd2", b"\xff\xd3"),
            "restart marker is lost",
        ),
        (saved(restart_marker_blocks=3).replace(b"\xff\xd2", b"..\xff\xd2"), "belong to nothing"),
        (saved()[:700] + b"\xff\0" * 4 + saved()[708:], "invalid code"),
        (saved().replace(b"\xff\xc0", b"\xff\xc9"), "arithmetic"),
        (by_libjpeg(picture(), lossless=True), "lossless"),
        (saved()[:300], "no picture data"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_stream_that_cannot_be_taken_apart_has_a_reason(data, reason):
    with pytest.raises(UnusableJpegError, match=reason):
        taken_apart(data)


def test_the_limit_on_pixels_holds():
    with pytest.raises(UnusableJpegError, match="limit"):
        read_stream(memoryview(saved()), 20, 1000, 1)
