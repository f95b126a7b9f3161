import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

pytestmark = pytest.mark.usefixtures("model")


def test_report_is_true_of_the_decoded_file(run, photo, model):
    pixels = photo("a.png")
    report = run("encode a.png -m m.imgm --json").reports["a.png"]
    run("decode a.png.imgc -o b.png")
    error = np.asarray(Image.open("b.png")).astype(float) - pixels
    size = Path("a.png.imgc").stat().st_size
    assert report == {
        "input": "a.png",
        "output": "a.png.imgc",
        "model": model.id,
        "status": "ok",
        "fidelity": "lossy",
        "reason": None,
        "width": 128,
        "height": 96,
        "channels": 3,
        "pages": 1,
        "bytes": size,
        "source_bytes": Path("a.png").stat().st_size,
        "ratio": pixels.size / size,
        "bpp": 8 * size / (128 * 96),
        "psnr": pytest.approx(10 * np.log10(255**2 / np.mean(error**2))),
        "peak": 255,
        "max_error": np.abs(error).max(),
    }


def test_table_and_summary_go_to_standard_error(run, photo):
    photo("in/[bold]a\x1b[2J.png")
    outcome = run("encode in -o out -m m.imgm")
    assert outcome.out == b""
    assert "in/[bold]a\\x1b[2J.png" in outcome.err
    assert all(word in outcome.err for word in ("ratio", "PSNR", "1 encoded", "of model"))
    assert run("encode in -o other -m m.imgm --quiet").err == ""


def test_bytes_do_not_depend_on_jobs(run, photo, tree):
    for index in range(5):
        photo(f"in/{index}.png", index)
    run("encode in -o one -m m.imgm -j 1")
    run("encode in -o three -m m.imgm -j 3")
    assert tree("one") == tree("three")


def test_a_bad_file_gets_one_line_and_costs_no_other(run, photo, tree, model):
    photo("in/good.png")
    Path("in/cut.png").write_bytes(Path("in/good.png").read_bytes()[:2000])
    Path("in/text.jpg").write_text("hello")
    Path("in/gone.png").symlink_to("nowhere")
    outcome = run("encode in -o out -m m.imgm --quiet", status=1)
    assert [line.split(": ")[1] for line in outcome.err.splitlines()] == [
        "in/cut.png",
        "in/gone.png",
        "in/text.jpg",
    ]
    assert tree("out").keys() == {"good.png.imgc", f"{model.id}.imgm", "cut.png", "text.jpg"}
    assert tree("out")["cut.png"] == Path("in/cut.png").read_bytes()


@pytest.mark.parametrize(
    "words",
    [
        "",
        "a.png -q 50 --psnr 30",
        "a.png -m m.imgm --method pca",
        "a.png -m m.imgm --effort 2",
        "a.png --fixed-rate",
        "a.png --components 4",
        "a.png -o set.imgp --embed-model",
        "a.png -o - --json",
        "a.png m.imgm -o -",
        "a.png a.png -o m.imgm",
        "a.png -0",
        "a.png -j 0",
        "a.png --identical -q 70",
        "a.png --identical --strip",
    ],
)
def test_usage_errors_write_nothing(run, photo, tree, words):
    photo("a.png")
    before = tree(".")
    assert len(run(f"encode {words}", status=2).err.splitlines()) == 1
    assert tree(".") == before


def test_existing_output_needs_force(run, photo):
    photo("a.png")
    Path("a.png.imgc").write_text("mine")
    assert "exists" in run("encode a.png -m m.imgm", status=1).err
    assert Path("a.png.imgc").read_text() == "mine"
    run("encode a.png -m m.imgm --force")
    run("verify a.png.imgc")


@pytest.mark.parametrize("output", ["a.png", "./a.png", "link", "m.imgm"])
def test_force_never_replaces_an_input(run, photo, tree, output):
    photo("a.png")
    Path("link").symlink_to("a.png")
    before = tree(".")
    run("encode a.png -m m.imgm --force -o", output, status=1)
    assert tree(".") == before


def test_resume_skips_only_the_same_work(run, photo, models):
    for index, name in enumerate("abc"):
        photo(f"in/{name}.png", index)
    Path("in/labels.txt").write_text("cat")
    run("encode in -o out -m m.imgm")
    Path("out/b.png.imgc").unlink()
    photo("in/c.png", 7)

    def statuses(words, status):
        outcome = run(f"encode in -o out --json --resume {words}", status=status)
        return [report["status"] for report in outcome.reports.values()]

    assert statuses("-m m.imgm", 1) == ["skipped", "ok", "error", "skipped"]
    assert statuses("-m m.imgm --force", 0) == ["skipped", "skipped", "ok", "skipped"]
    assert statuses("-m m.imgm -q 30", 1) == ["error"] * 3 + ["skipped"]
    models[1].save("other.imgm")
    assert statuses("-m other.imgm", 1) == ["error"] * 3 + ["skipped"]


def test_dry_run_writes_nothing_and_estimates_the_size(run, photo, tree):
    for index in range(40):
        photo(f"in/{index}.png", index)
    before = tree(".")
    outcome = run("encode in -o out -m m.imgm --dry-run")
    assert tree(".") == before and not Path("out").exists()
    estimate = float(outcome.err.split("-> ")[1].split(" kB")[0])
    run("encode in -o out -m m.imgm")
    assert estimate * 1000 == pytest.approx(sum(map(len, tree("out").values())), rel=0.1)


def test_masks_palettes_deep_and_matching_images_stay_exact(run, photo):
    pixels = photo("in/photo.png")
    photo("in/keep/photo.png")
    Image.fromarray(pixels).quantize(64).save("in/palette.png")
    Image.fromarray(pixels[::16, ::16, 0].repeat(16, 0).repeat(16, 1)).save("in/mask.bmp")
    Image.fromarray(pixels[..., 0].astype(np.uint16) * 16).save("in/deep.png")
    reports = run("encode in -o out -m m.imgm --json --lossless-for keep/*").reports
    run("decode out -o back")
    assert reports.pop("in/photo.png")["psnr"] > 30
    for name, report in reports.items():
        assert (report["psnr"], report["max_error"]) == (None, 0)
        assert np.array_equal(Image.open(name), Image.open(name.replace("in/", "back/")))


def test_a_glob_that_keeps_nothing_exact_gets_a_warning(run, photo):
    photo("in/a_mask.png")
    outcome = run("encode in -o out -q 70 --quiet --lossless-for *_mask.png --lossless-for *.PNG")
    assert outcome.err == "imgcomp: --lossless-for *.PNG: it matches no file\n"


def test_a_palette_that_misses_a_size_target_is_an_error(run, photo):
    Image.fromarray(photo("a.png")).quantize(256).save("a.png")
    assert "palette" in run("encode a.png -m m.imgm --bpp 2", status=1).err
    assert run("encode a.png --bpp 8 --json").reports["a.png"]["max_error"] == 0


def test_a_model_that_no_file_uses_is_not_kept(run, photo, tree):
    Image.fromarray(photo("in/a.png")).quantize(8).save("in/a.png")
    assert "of model" not in run("encode in -o out -m m.imgm").err
    assert tree("out").keys() == {"a.png.imgc"}


def test_a_small_jpeg_stays_exact_unless_a_size_is_the_target(run, photo):
    photo("a.jpg", quality=20, optimize=True)
    assert run("encode a.jpg -m m.imgm -q 90 --json").reports["a.jpg"]["fidelity"] == "bytes"
    run("decode a.jpg.imgc -o back/")
    assert Path("back/a.jpg").read_bytes() == Path("a.jpg").read_bytes()
    assert run("encode a.jpg -m m.imgm --bpp 3 --json -f").reports["a.jpg"]["psnr"] > 25


def test_storing_may_not_defeat_a_size_target(run, photo):
    np.save("dates.npy", np.ones((8, 8), "datetime64[s]"))
    assert run("encode dates.npy --json").reports["dates.npy"]["status"] == "stored"
    assert "size target" in run("encode dates.npy -f --ratio 10", status=1).err


def test_strip_drops_metadata(run, photo):
    text = PngImagePlugin.PngInfo()
    text.add_text("Author", "Ada")
    photo("in/a.png", pnginfo=text)
    for flag, author in (("", "Ada"), ("--strip", None)):
        run(f"encode in -o out -m m.imgm -f {flag}")
        run("decode out -o back -f")
        assert Image.open("back/a.png").info.get("Author") == author
    assert "metadata" in run("verify out --source in", status=1).err
    run("verify out --source in --strip")


@pytest.mark.parametrize("flags", ["-m m.imgm --embed-model --bpp 12", "--method pca"])
def test_an_embedded_model_needs_no_other_file(run, photo, tree, flags):
    photo("a.png")
    run(f"encode a.png -o out/ {flags}")
    assert tree("out").keys() == {"a.png.imgc"}
    assert run("info out --json").reports["out/a.png.imgc"]["model_place"] == "embedded"
    run("decode out")


def test_max_pixels(run, photo):
    photo("a.png")
    assert "--max-pixels" in run("encode a.png -m m.imgm --max-pixels 1000", status=1).err
    run("encode a.png -m m.imgm")
    assert "--max-pixels" in run("decode a.png.imgc -o b.png --max-pixels 1000", status=1).err


def test_dates_and_permissions_come_back(run, photo):
    photo("in/a.png")
    Path("in/a.png").chmod(0o600)
    os.utime("in/a.png", (10**9, 10**9))
    run("encode in -o out -m m.imgm")
    run("decode out -o back")
    status = Path("back/a.png").stat()
    assert (status.st_mode & 0o777, status.st_mtime) == (0o600, 10**9)


@pytest.mark.parametrize(("output", "holder"), [("out", "out/*.imgm"), ("out.imgp", "out.imgp")])
def test_a_private_model_stays_private(run, photo, output, holder):
    photo("in/a.png")
    Path("m.imgm").chmod(0o600)
    run("encode in -m m.imgm -o", output)
    assert [path.stat().st_mode & 0o077 for path in Path().glob(holder)] == [0]


@pytest.mark.parametrize("output", ["out", "out.imgp"])
def test_a_mended_image_replaces_its_copy_but_a_damaged_one_replaces_nothing(run, photo, output):
    photo("in/a.png")
    whole = (source := Path("in/a.png")).read_bytes()
    source.write_bytes(whole[:900])
    run(f"encode in -o {output}", status=1)
    source.write_bytes(whole)
    assert "--force replaces it" in run(f"encode in -o {output} --resume", status=1).err
    run(f"encode in -o {output} --resume --force")
    source.write_bytes(whole[:900])
    assert "was kept" in run(f"encode in -o {output} --resume --force", status=1).err
    source.write_bytes(whole)
    run(f"verify {output} --source in")


def test_a_sound_picture_beside_a_new_container_is_left_alone(run, photo):
    photo("in/a.png")
    photo("out/a.png", 1)
    run("encode in -o out --force")
    assert Path("out/a.png").exists()
