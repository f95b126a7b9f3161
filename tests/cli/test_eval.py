import csv
import json
import re
import shutil
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import imgcomp
from imgcomp.analysis.evaluation.metrics import ssim

ROOT = Path(__file__).parents[2]
PEERS = "jpeg,webp,avif,jxl,j2k"


def records(outcome):
    return {(r["input"], r["name"]): r for r in map(json.loads, outcome.out.splitlines())}


def test_the_examples_run(run, sample):
    Path("sample_images").mkdir()
    for name in "camera", "grass":  # small, to be quick
        Image.fromarray(sample(name)[100:228, 200:328]).save(f"sample_images/{name}.png")
    page = (ROOT / "docs/eval.md").read_text("utf-8")
    outcomes = [run(line) for line in re.findall(r"^imgcomp (.*)", page, re.M)]
    assert b"BD-rate" in outcomes[-1].out
    assert all(Path(name).stat().st_size for name in ("report.html", "report.csv"))


def test_the_matrix_holds_what_encode_gives(run, photo, model, psnr):
    images = {name: photo(name, index) for index, name in enumerate(["a.png", "set/b.png"])}
    found = records(run("eval a.png set -m m.imgm -m built-in --json"))
    text = run("eval a.png set -m m.imgm -m built-in").out.decode()
    assert len(found) == 4
    for (path, name), record in found.items():
        used = model if name == "m.imgm" else None
        data = imgcomp.encode(images[path], used, psnr=36)
        assert record["bytes"] == len(data)
        assert record["psnr"] == pytest.approx(psnr(images[path], imgcomp.decode(data, used)))
        assert f"{record['bpp']:.3f} bpp, {record['psnr']:.2f} dB" in text
    assert found["a.png", "m.imgm"]["model_bytes"] == Path("m.imgm").stat().st_size
    assert "set (1 image)" in text
    assert model.id in text


def test_a_target_out_of_reach_leaves_the_cell_empty(run, photo, trained):
    photo("set/a.png")
    Image.new("L", (20, 20)).save("set/flat.png")
    trained("pca", components=2).save("few.imgm")
    found = records(run("eval set -m few.imgm --json"))
    missed = found["set/a.png", "few.imgm"]
    assert (missed["status"], missed["bytes"]) == ("skipped", None)
    assert "at best" in missed["reason"]
    assert found["set/flat.png", "few.imgm"]["max_error"] == 0
    assert re.search(
        r"set \(2 images\) +[\d.]+ bpp, [\d.]+ kB\n", run("eval set -m few.imgm").out.decode()
    )


@pytest.mark.parametrize(
    ("target", "holds"),
    [
        ("--psnr 33", lambda r: 33 <= r["psnr"] < 33.6),
        ("--bpp 2 --fixed-rate", lambda r: 1.8 < r["bpp"] <= 2),
        ("--lossless", lambda r: r["max_error"] == 0 if r["name"] != "jpeg" else r["reason"]),
    ],
)
def test_peers_meet_the_same_target(run, photo, model, target, holds):
    photo("a.png")
    found = records(run(f"eval a.png -m m.imgm {target} --against {PEERS} --json"))
    assert [name for (_, name), record in found.items() if not holds(record)] == []
    against = found["a.png", "m.imgm"]["against"]
    assert ",".join(against) == PEERS
    assert against["jpeg"]["bd_rate"] < against["webp"]["bd_rate"]


def test_peers_take_what_they_can_hold(run, astronaut, model):
    colour = astronaut[60:108, 180:236]
    arrays = {
        "grey": (colour[..., 1], ""),
        "alpha": (np.dstack([colour, colour[..., 0] & 128]), "jpeg"),
        "twelve": (colour[..., 1] * np.uint16(16), "webp"),
        "signed": (colour * np.int16(4) - np.int16(500), "webp"),
        "sixteen": (colour * np.uint16(257), "jpeg webp avif"),
        "stack": (np.stack([np.dstack([colour, colour])[:24, :, :5]] * 2), ""),
        "dot": (colour[:1, :1], None),
    }
    for name, (array, _) in arrays.items():
        np.save(name, array)
    found = records(run(f"eval . -m m.imgm --psnr 32 --against {PEERS} --json --html a.html"))
    for (path, name), record in found.items():
        if (refusing := arrays[Path(path).stem][1]) is not None:
            assert (record["status"] == "skipped") == (name in refusing), (path, name)
            assert record["status"] == "skipped" or 32 <= record["psnr"] < 36, (path, name)
    assert "holds 12 bits, not 16" in found["./sixteen.npy", "avif"]["reason"]


def test_sampling_is_stated_and_repeatable(run, model, random):
    Path("set").mkdir()
    for index in range(103):
        np.save(f"set/{index}", random.integers(0, 255, (8, 8), np.uint8))
    assert b"Sampled 100 of 103 images in set" in run("eval set -m m.imgm -q 50").out
    first, again, other = (
        run(f"eval set -m m.imgm -q 50 --json --sample 5 --seed {seed}") for seed in (1, 1, 2)
    )
    assert first.out == again.out != other.out
    assert "Sampled 5 of 103" in first.err
    assert len(run("eval set -m m.imgm -q 50 --json --sample 0").reports) == 103


def test_names_stay_text(run, photo, model):
    names = ["=1+1.png", "<script>alert(1)<b>.png", "[red]\x1b[2J$\\x$ 猫.png"]
    for name in names:
        photo(name)
    shutil.copy("m.imgm", label := "_$\\bad$<i>猫.imgm")
    outcome = run("eval --against jpeg --csv a.csv --html a.html -m", label, *names)
    assert b"[red]\\x1b[2J" in outcome.out
    with Path("a.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["input"] for row in rows[::2]] == ["'=1+1.png", *names[1:]]
    assert float(rows[0]["bd_rate_jpeg"]) < 0

    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(Path("a.html").read_text("utf-8"))
    assert not {"script", "b", "i", "link"} & {tag for tag, _ in tags}
    sources = [attributes["src"] for _, attributes in tags if "src" in attributes]
    assert len(sources) == 1 + 3 * (1 + 2 * 2)  # the plot; then originals, crops and error maps
    assert all(source.startswith("data:image/") for source in sources)


def test_a_bad_file_costs_no_other_and_outputs_are_kept(run, photo, model):
    photo("a.png")
    Path("bad.png").write_bytes(b"no image")
    outcome = run("eval a.png bad.png gone.png -m m.imgm --json --csv a.csv", status=1)
    assert [outcome.reports[f"{n}.png"]["status"] for n in ("a", "bad", "gone")] == [
        *("ok", "error", "error")
    ]
    assert "exists" in run("eval a.png -m m.imgm --csv a.csv", status=1).err
    for kept in "a.png", "m.imgm":
        assert "is an input" in run(f"eval a.png -m m.imgm -f --csv {kept}", status=1).err
    assert run("eval a.png -m m.imgm --csv -").out.startswith(b"input,output,model")
    Path("empty").mkdir()
    assert "no images" in run("eval empty", status=1).err


@pytest.mark.parametrize(
    "flags",
    ["--against png", "--fixed-rate", "--psnr 30 --bpp 1", "--window 30 40", "--csv a --html a"],
)
def test_usage_errors(run, photo, flags):
    photo("a.png")
    assert not run(f"eval a.png {flags}", status=2).out


def test_html_names_the_missing_extra(run, photo, monkeypatch):
    photo("a.png")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, "imgcomp.analysis.evaluation.html_page", raising=False)
    assert 'pip install "imgcomp[plot]"' in run("eval a.png --html a.html", status=1).err


def test_exact_jpeg_files_are_compared_as_a_user_would_get_them(run, photo):
    photo("in/a.jpg", quality=90)
    size = Path("in/a.jpg").stat().st_size
    lines = run("eval in --lossless --json").out.splitlines()
    records = {record["name"]: record for record in map(json.loads, lines)}
    assert records["built-in"]["bytes"] == len(imgcomp.encode_file("in/a.jpg"))
    assert 0.5 * size < records["jxl"]["bytes"] < size == records["jxl"]["source_bytes"]
    table = run("eval in --lossless --against webp").out.decode()
    assert f"{8 * size / (96 * 128):.3f} bpp" in table and "source" in table
    assert "cannot give back" in table


def test_ssim_stands_beside_psnr(run, photo):
    pixels = photo("a.png")
    outcome = run("eval a.png --metric psnr,ssim -q 50 --against jpeg --json --html page.html")
    ours, jpeg = map(json.loads, outcome.out.splitlines())
    assert ours["ssim"] == ssim(pixels, imgcomp.decode(imgcomp.encode(pixels, quality=50)), 255)
    scores = [point["ssim"] for point in jpeg["curve"]]
    assert scores == sorted(scores) and ours["against"]["jpeg"]["bd_rate_ssim"] < -10
    page = Path("page.html").read_text("utf-8")
    assert f"SSIM {ours['ssim']:.4f}" in page and "SSIM by bits per pixel" in page
    assert "takes psnr, ssim" in run("eval a.png --metric vmaf", status=2).err


def test_ssimulacra2_names_its_extra(run, photo, monkeypatch):
    photo("a.png")
    monkeypatch.setitem(sys.modules, "ssimulacra2", None)
    assert "imgcomp[ssimulacra2]" in run("eval a.png --metric ssimulacra2", status=1).err
