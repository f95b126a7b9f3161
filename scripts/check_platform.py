"""Decode the golden files and run the main commands, on whichever Python runs this.

It needs only pytest and imgcomp's own dependencies, so it suits a system on which the suite is too
slow or does not run. `scripts/emulate` runs it under Wine and QEMU. Arguments name checks; none
means all.
"""

import io
import json
import os
import platform
import subprocess
import sys
import tempfile
import traceback
import warnings
import zipfile
from collections.abc import Callable
from contextlib import chdir, closing, redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

ROOT = Path(__file__).absolute().parents[1]
sys.path[:0] = [str(ROOT), str(ROOT / "tests")]

import golden  # noqa: E402
from golden import array_hash, short_hash  # noqa: E402
from graphic_pictures import digest  # noqa: E402
from tiff_files import content_hash  # noqa: E402

import imgcomp  # noqa: E402
from imgcomp.batch.outputs.partial_pack import PartialPack  # noqa: E402
from imgcomp.batch.workers.runner import FILES_FOR_PROCESSES  # noqa: E402
from imgcomp.cli import main  # noqa: E402

CHECKS: dict[str, Callable[[], None]] = {}
PHOTO = np.asarray(Image.open(ROOT / "sample_images/chelsea.png"))[100:228, 150:310]


def check(function: Callable[[], None]) -> Callable[[], None]:
    CHECKS[function.__name__] = function
    return function


def run(words: str, *paths: Path, status: int | None = 0) -> str:
    """A command in this process, since starting one is slow. Returns all that it printed."""
    with redirect_stdout(io.StringIO()) as text, redirect_stderr(text):
        try:
            main([*words.split(), *map(str, paths)])
        except SystemExit as leaving:
            found = leaving.code
    assert status in (found, None), f"imgcomp {words}\n{text.getvalue()}"
    return text.getvalue()


def run_apart(words: str, data: bytes = b"") -> bytes:
    """A command in a process of its own, with pipes. Returns its standard output."""
    command = [sys.executable, "-m", "imgcomp", *words.split()]
    variables = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, input=data, capture_output=True, env=variables, check=False)
    assert done.returncode == 0, f"imgcomp {words}\n{done.stderr.decode(errors='replace')}"
    return done.stdout


def make_mixed_folder(name: str) -> None:
    (folder := Path(name, "sub")).mkdir(parents=True)
    Path(name, "empty").mkdir()
    Image.fromarray(PHOTO).save(folder.parent / "a.png")
    Image.fromarray(PHOTO).save(folder / "é細胞.jpg")
    Image.fromarray(PHOTO[..., 0] // 128).save(folder / "a_mask.png")
    tifffile.imwrite(folder / "deep.tif", PHOTO[..., 1] * np.uint16(16))
    Path(name, "labels.txt").write_bytes(b"cat\r\n\x1a dog\n")


def contents(folder: str) -> dict[str, bytes | None]:
    """A PNG comes back with the same samples, and all else with the same bytes."""

    def read(path: Path) -> bytes:
        data = path.read_bytes()
        return Image.open(io.BytesIO(data)).tobytes() if path.suffix == ".png" else data

    return {
        path.relative_to(folder).as_posix(): read(path) if path.is_file() else None
        for path in Path(folder).rglob("*")
    }


def assert_restores(coded: str, source: str) -> None:
    assert "none is missing" in run(f"verify {coded} --source {source}")
    run(f"decode {coded} -o {coded}-restored")
    assert contents(f"{coded}-restored") == contents(source)


def golden_hash(path: Path) -> str:
    """The one in its name, which each folder takes in its own way."""
    data, kind = path.read_bytes(), path.parent.name
    model = next(map(imgcomp.load_model, path.parent.glob("*.imgm")), None)
    if kind == "graphics":
        return digest(imgcomp.decode(data, model))
    if kind == "tiff":
        return content_hash(imgcomp.decode_file(data))
    if kind in ("jpeg", "segments"):
        format = "nii" if path.name.startswith("gzip") else None
        return short_hash(imgcomp.decode_file(data, model, format=format))
    return array_hash(data, model)


@check
def vectors() -> None:
    """Each kind of CPU has its own form of some operations."""
    assert pytest.main(["-q", str(ROOT / "tests/jit/test_kernels.py")]) == 0


@check
def golden_files() -> None:
    warnings.filterwarnings("ignore", "the file is incomplete")
    wrong = [
        name
        for name, entry in golden.MANIFEST.items()
        if golden.described(golden.decoded(name)) != entry["pixels"]
    ]
    paths = sorted(golden.FOLDER.glob("*/*.imgc"))
    wrong += [path.name for path in paths if not path.stem.endswith(golden_hash(path))]
    assert not wrong, wrong
    for path in golden.FOLDER.glob("series/*.imgp"):
        with imgcomp.open_pack(path) as pack:
            assert short_hash(b"".join(map(pack.read_bytes, pack.names))) == path.stem
    for path in golden.FOLDER.glob("*.imgp"):
        run("verify", path)


@check
def folders() -> None:
    make_mixed_folder("source")
    run("encode source -o coded")
    assert_restores("coded", "source")
    assert "5 skipped" in run("encode source -o coded --resume")
    run("encode source -o coded --force")
    run("encode source -o coded", status=1)
    assert "would go with" in run("verify coded --source", Path.cwd(), status=1)
    assert Path("coded-restored/a.png").stat().st_mtime == Path("source/a.png").stat().st_mtime
    run("decode -o", Path("new/mask.tif"), Path("coded/sub/a_mask.png.imgc").absolute())
    assert (tifffile.imread("new/mask.tif") == PHOTO[..., 0] // 128).all()


@check
def loss() -> None:
    make_mixed_folder("source")
    Image.fromarray(PHOTO).save("kept.png")  # which the glob below must not be replaced by
    Image.fromarray(PHOTO).save("source/also_kept.png")
    lines = run_apart("encode source -o coded --psnr 35 --lossless-for *kept.png --json")
    reports = {Path(report["input"]).name: report for report in map(json.loads, lines.splitlines())}
    assert reports["a.png"]["psnr"] >= 35 and reports["also_kept.png"]["fidelity"] == "samples"
    run("verify coded --source source")


@check
def pipes() -> None:
    Image.fromarray(PHOTO).save("a.jpg")
    source = Path("a.jpg").read_bytes()
    assert run_apart("decode - -o -", run_apart("encode - -o -", source)) == source
    run("encode a.jpg -o 細胞.jpg.imgc")
    assert b"jpg.imgc" in run_apart("info --files-from -", "細胞.jpg.imgc\r\n".encode())


@check
def packs() -> None:
    make_mixed_folder("source")
    run("encode source -o set.imgp")
    assert_restores("set.imgp", "source")
    whole = Path("set.imgp").read_bytes()
    Path("cut.imgp.partial").write_bytes(whole[: len(whole) * 3 // 4])
    assert "skipped" in run("encode source -o cut.imgp --resume")
    assert Path("cut.imgp").read_bytes() == whole

    Path("mended.imgp.partial").write_bytes(whole[:-100])
    Image.fromarray(PHOTO[::-1]).save("source/a.png")  # so the records after it must move
    run("encode source -o mended.imgp --resume")
    assert_restores("mended.imgp", "source")
    run("encode source -o set.imgp --force")
    Path("source/more.txt").write_bytes(b"more")
    run("encode source -o set.imgp --append")
    run("verify set.imgp --source source")
    run("decode -o deep.tif", Path("set.imgp/sub/deep.tif"))
    assert Path("deep.tif").read_bytes() == Path("source/sub/deep.tif").read_bytes()

    Path("damaged.imgp").write_bytes(whole[:-20])
    run("repair damaged.imgp -o sound.imgp")
    assert Path("sound.imgp").read_bytes() == whole
    assert not list(Path().glob("*.partial"))


@check
def lock() -> None:
    Path("source").mkdir()
    Path("source/a.txt").write_bytes(b"cat")
    with closing(PartialPack(Path("set.imgp.partial"), 0o666, resume=False)):
        assert "another run" in run("encode source -o set.imgp --resume", status=1)
    run("encode source -o set.imgp --resume")


@check
def names() -> None:
    """Whatever this disk can hold, each file comes back under its own name or is an error."""
    held = "a.txt", "A.txt", "\xe9", "e\u0301", "a.txt.", "a.txt:b", "why?", "nul.txt", "sub\\a"
    with imgcomp.create_pack("set.imgp") as new:
        for name in held:
            new.add(name, name.encode())
    for flags in ("", "--force --resume"):
        told = run(f"decode set.imgp -o out --json {flags}", status=None)
        failed = told.count('"status": "error"')
        assert all(data == name.encode() for name, data in contents("out").items())
        assert len(contents("out")) == len(held) - failed and "a.txt" in contents("out")
    run("decode set.imgp -o all.zip")
    with zipfile.ZipFile("all.zip") as archive:
        assert tuple(member.orig_filename for member in archive.infolist()) == held


@check
def models() -> None:
    Path("source").mkdir()
    for turn in range(4):
        Image.fromarray(np.rot90(PHOTO, turn)).save(f"source/{turn}.png")
    run("train source --method pca -o pca.imgm")
    run("encode source -m pca.imgm -o coded -j 4")
    run("verify coded --source source")
    run_apart("eval source -m pca.imgm --against jpeg --csv table.csv")
    run("outliers source -m pca.imgm")


@check
def many_small_files() -> None:
    Path("source").mkdir()
    for number in range(FILES_FOR_PROCESSES):
        top, left = divmod(number, 100)
        Image.fromarray(PHOTO[top : top + 8, left : left + 8]).save(f"source/{number}.png")
    run("encode source -o coded -j 2")
    run("decode coded -o restored -j 2")
    assert contents("restored") == contents("source")
    run("encode source -o set.imgp -j 2")
    run("verify set.imgp --source source -j 2")


@check
def archives() -> None:
    make_mixed_folder("source")
    run("encode source -o coded")
    for name in ("all.zip", "all.tar.gz"):
        run(f"decode coded -o {name}")
        run(f"encode {name} -o {name}.imgp")
        run(f"verify {name}.imgp --source {name}")
        run(f"decode {name}.imgp -o {name}-restored")
        assert contents(f"{name}-restored") == contents("source")


@check
def large_files() -> None:
    """Beyond what is held in memory, so that it is read by offset and spooled."""
    Path("source").mkdir()
    np.save("source/stack.npy", np.tile(PHOTO[..., 1], (20, 8, 6)))
    Path("source/noise.bin").write_bytes(np.random.default_rng(0).bytes(20 << 20))
    run("encode source -o set.imgp -j 2")
    assert_restores("set.imgp", "source")
    with imgcomp.open_array("set.imgp/stack.npy") as stack:
        assert (stack[11, :128, :160] == PHOTO[..., 1]).all()


@check
def library() -> None:
    assert (imgcomp.decode(imgcomp.encode(PHOTO)) == PHOTO).all()
    for name in ("a.png", "sub/b.png"):
        with imgcomp.create_pack("set.imgp", append=True) as new:
            new.add(Path(name), PHOTO)
    with imgcomp.open_pack("set.imgp") as pack:
        assert pack.names == ["a.png", "sub/b.png"] and (pack[Path("sub/b.png")] == PHOTO).all()


def passes(name: str) -> bool:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, chdir(folder):
        try:
            CHECKS[name]()
        except Exception:
            print(f"{name}: FAILED\n{traceback.format_exc()}", flush=True)
            return False
    print(f"{name}: ok", flush=True)
    return True


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - CHECKS.keys():
        sys.exit(f"no check is named {', '.join(unknown)}; there are {', '.join(CHECKS)}")
    print(f"Python {platform.python_version()} on {sys.platform}, {platform.machine()}", flush=True)
    sys.exit(not all([passes(name) for name in sys.argv[1:] or CHECKS]))
