"""A facility's folder through the commands."""

import gzip
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scientific_files import CT, dicom, dicom_series, nifti, specimen

import imgcomp

PAIR = nifti(CT, magic=b"ni1", vox_offset=0)
CODED = ["explicit.dcm", "no preamble", "one.nii", "units.fits", "big-endian.map", "slide.svs"]


@pytest.fixture
def folder():
    files = {name: specimen(name)[0] for name in [*CODED, "one.nii.gz", "cine.dcm"]}
    files |= {"pair.hdr": PAIR[:348], "pair.img": CT.tobytes(), "script.js.map": b"{}"}
    files |= {"DICOMDIR": dicom(CT).partition(b"\xe0\x7f\x10\0")[0], "notes.dcm": b"text"}
    Path("in").mkdir()
    for name, data in files.items():
        Path("in", name).write_bytes(data)
    return files


def unzipped(files):
    return {
        name: gzip.decompress(data) if name.endswith(".gz") else data
        for name, data in files.items()
    }


@pytest.mark.parametrize("output", ["out", "out.imgp"])
def test_every_file_comes_back_under_its_name(run, tree, folder, output, monkeypatch):
    reports = run("encode in --json -o", output).reports
    for name in [*CODED, "cine.dcm", "pair.img"]:
        report = reports[f"in/{name}"]
        assert (report["status"], report["fidelity"], report["reason"]) == ("ok", "bytes", None)
    assert reports["in/one.nii.gz"]["fidelity"] == "samples"
    assert "holds no image" in reports["in/DICOMDIR"]["reason"]
    assert "no DICOM header" in reports["in/notes.dcm"]["reason"]
    for library in "pydicom", "nibabel", "astropy.io.fits", "mrcfile":
        monkeypatch.setitem(sys.modules, library, None)
    run("verify --source in", output)
    run("decode -o back", output)
    assert unzipped(tree("back")) == unzipped(folder)
    described = run("info --json", f"{output}/pair.img" + ".imgc" * (output == "out")).reports
    assert [(one["pages"], one["height"]) for one in described.values()] == [(3, 41)]


def test_loss_keeps_names_and_formats_and_says_what_it_spared(run, tree, folder):
    reports = run("encode in -o out --max-error 20 --json").reports
    for name, word in ("no preamble", "DICOM"), ("cine.dcm", "DICOM"), ("slide.svs", "slides"):
        assert word in reports[f"in/{name}"]["reason"]
    lossy = {Path(name).name for name in reports if reports[name]["fidelity"] == "lossy"}
    assert lossy == {"one.nii", "one.nii.gz", "units.fits", "big-endian.map"}
    run("verify out --source in")
    run("decode out -o back")
    back, source = unzipped(tree("back")), unzipped(folder)
    assert {name for name in back | source if back[name] != source[name]} == lossy


def test_a_pack_can_be_coded_again_with_loss(run, folder):
    run("encode in -o exact.imgp")
    reports = run("encode exact.imgp -o lossy.imgp --max-error 20 --json").reports
    fidelities = [reports[f"exact.imgp/{name}"]["fidelity"] for name in ("one.nii.gz", "pair.img")]
    assert fidelities == ["lossy", "bytes"]
    with imgcomp.open_pack("lossy.imgp") as pack:
        assert np.array_equal(pack["pair.img"][..., 0], CT)
        assert 0 < np.abs(pack["one.nii"][..., 0] - CT).max() <= 20


@pytest.mark.parametrize("name", ["one.nii", "one.nii.gz"])
@pytest.mark.parametrize("flags", ["", "--max-error 20"])
def test_verify_sees_a_changed_header(run, folder, name, flags):
    run(f"encode in/{name} -o out/ {flags}")
    changed = nifti(CT, descrip=b"other")
    Path("in", name).write_bytes(gzip.compress(changed, mtime=7) if "gz" in name else changed)
    run(f"verify out/{name}.imgc --source in/{name}", status=1)


@pytest.mark.parametrize("source", ["in", "all.imgp"])
def test_strip_lets_no_header_through(run, tree, folder, source):
    run("encode in -o all.imgp")
    assert "cannot remove" in run("encode --strip -o out", source, status=1).err
    assert tree("out").keys() == {"script.js.map", "notes.dcm"}


def test_without_the_extra_the_report_names_it(run, tree, folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "pydicom", None)
    reports = run("encode in -o out --json").reports
    for name in "explicit.dcm", "no preamble":
        assert "imgcomp[science]" in reports[f"in/{name}"]["reason"]
        assert tree("out")[name] == folder[name]
    advice = 'of 1 file needs an extra; install it with: pip install "imgcomp[science]"'
    assert advice in run("encode in/explicit.dcm -o one.imgc").err
    assert "an extra" not in run("encode in/one.nii -o other.imgc").err


def test_a_folder_never_gets_both_a_copy_and_a_container_of_a_file(run, tree, monkeypatch):
    def without_the_extra(words, status=0):
        with monkeypatch.context() as patch:
            patch.setitem(sys.modules, "pydicom", None)
            return run(words, status=status)

    Path("in").mkdir()
    for name in "a.dcm", "IM1":
        Path("in", name).write_bytes(dicom(CT))
    without_the_extra("encode in -o out")
    assert "--force replaces it" in run("encode in -o out", status=1).err
    assert "2 skipped" in run("encode in -o out --resume").err
    assert tree("out") == tree("in")
    Path("out/IM1").write_bytes(other := dicom(CT + 1))
    assert "another file" in run("encode in -o out --force", status=1).err
    assert Path("out/IM1").read_bytes() == other
    Path("out/IM1").write_bytes(Path("in/IM1").read_bytes())
    run("encode in -o out --force")
    assert "delete out/IM1.imgc" in without_the_extra("encode in -o out --force", 1).err
    assert tree("out").keys() == {"a.dcm.imgc", "IM1.imgc"}
    run("verify out --source in")
    run("encode in -o in --force")
    assert tree("in").keys() == {"a.dcm", "IM1", *tree("out")}


def test_pages_convert_to_other_formats_but_not_the_reverse(run, folder, photo):
    run("encode in -o out")
    run("decode out/one.nii.gz.imgc -o a.tif")
    assert np.array_equal(tifffile.imread("a.tif").squeeze(), CT)
    run("decode out/one.nii.gz.imgc -o a.nii")
    assert Path("a.nii").read_bytes() == folder["one.nii"]
    run("decode out/cine.dcm.imgc -o a.npy")
    assert np.load("a.npy").shape == (3, 96, 64, 3)
    photo("a.png")
    run("encode a.png")
    assert "cannot convert" in run("decode a.png.imgc -o a.dcm", status=1).err


def test_training_finds_files_without_an_extension(run):
    Path("in").mkdir()
    Path("in/DICOMDIR").write_bytes(dicom(CT).partition(b"\xe0\x7f\x10\0")[0])
    for number, data in enumerate(dicom_series(3)):
        Path(f"in/IM{number}").write_bytes(data)
    assert "3 images" in run("train in --method pca -o m.imgm").err


def test_a_series_resumes_appends_and_merges(run, tree):
    Path("in").mkdir()
    for number, data in enumerate(dicom_series(10)):
        Path(f"in/IM{number}").write_bytes(data)
    run("encode in -o a.imgp")
    whole = Path("a.imgp").read_bytes()
    Path("b.imgp.partial").write_bytes(whole[: len(whole) // 2])
    run("encode in -o b.imgp --resume")
    assert Path("b.imgp").read_bytes() == whole
    run("encode a.imgp -o c.imgp --exclude IM[018]")
    run("encode in -o c.imgp --append")
    run("encode c.imgp -o loose")
    run("decode loose -o back")
    assert tree("back") == tree("in")
