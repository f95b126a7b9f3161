"""The commands that look at images must give on packs and clusters what they give on folders."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from imgcomp.batch.workers import runner
from imgcomp.batch.workers.cluster import Cluster
from imgcomp.errors import DeviceError

COMMANDS = {
    "eval": "eval {} -m m.imgm --json --html out/page.html",
    "outliers": "outliers {} -m m.imgm --json --top 2 -o out",
    "map": "map {} --json -o out/map.png",
    "restore": "restore {} -m som.imgm --mask mask.png --noise 5 --json -o out",
}


@pytest.fixture
def images(run, photo, model, trained):
    """The folder `in`, and the same as the exact pack `in.imgp`."""
    for index, name in enumerate(["a.png", "b.jpg", "c.tif", "deep/a.png"]):
        photo(f"in/{name}", 9 * index)
    Path("in/notes.txt").write_text("notes")
    Image.fromarray(np.eye(96, 128, dtype=bool)).save("mask.png")
    trained("som").save("som.imgm")
    run("encode in -o in.imgp --lossless")


@pytest.fixture
def results(run, tree, images, tmp_path):
    """A command's reports, without what varies with its source or the clock, and its outputs."""

    def results(command, source, *flags):
        lines = run(COMMANDS[command].format(source), *flags).out.decode().replace(source, "in")
        records = [json.loads(line) for line in lines.splitlines()]
        for record in records:
            record.update(source_bytes=None, curve=[p["bytes"] for p in record.get("curve", ())])
        written = {name: data.replace(source.encode(), b"in") for name, data in tree("out").items()}
        if "page.html" in written:  # it shows the size of each source
            written["page.html"] = re.sub(rb"[\d.]+ bpp<br>[\d.]+ k?B", b"", written["page.html"])
        Path("out").rename(f"out{len(list(tmp_path.iterdir()))}")
        assert len(records) >= 2 and written
        return records, written

    return results


@pytest.mark.parametrize("command", COMMANDS)
def test_a_pack_gives_what_its_folder_gives(results, command):
    assert results(command, "in.imgp") == results(command, "in")


@pytest.mark.parametrize("command", COMMANDS)
def test_an_array_of_labels_in_a_folder_is_skipped(results, command):
    def statuses():
        return {record["input"]: record["status"] for record in results(command, "in")[0]}

    expected = statuses() | {"in/labels.npy": "skipped"}
    np.save("in/labels.npy", np.arange(4))
    assert statuses() == expected


@pytest.mark.parametrize("command", COMMANDS)
def test_a_cluster_gives_the_same_although_jobs_run_twice(results, cluster, command, monkeypatch):
    once = Cluster.run  # as when a worker dies between doing a batch and answering
    monkeypatch.setattr(Cluster, "run", lambda *given: [once(*given), once(*given)][1])
    expected = results(command, "in")
    for source in "in", "in.imgp":
        assert results(command, source, "--scheduler", cluster.scheduler_address) == expected


@pytest.mark.parametrize("command", ["eval", "restore"])
def test_worker_processes_give_the_same(run, results, command, monkeypatch):
    run("encode in -o small.imgp -m m.imgm -q 30")  # only small files go to processes
    expected = results(command, "small.imgp")
    monkeypatch.setattr(runner, "FILES_FOR_PROCESSES", 2)
    assert results(command, "small.imgp", "-j2") == expected


@pytest.mark.parametrize("command", COMMANDS)
def test_a_cluster_takes_no_threads_and_no_pipe(run, command):
    assert "-j does" in run(COMMANDS[command].format("in"), "--scheduler=x", "-j2", status=2).err
    assert "not a pipe" in run(COMMANDS[command].format("-"), "--scheduler=x", status=2).err


@pytest.mark.parametrize("command", COMMANDS)
def test_a_flaw_that_costs_no_image_is_only_a_warning(run, images, command):
    os.truncate("in.imgp", Path("in.imgp").stat().st_size - 1)
    outcome = run(COMMANDS[command].format("in.imgp"))
    assert "imgcomp repair" in outcome.err
    assert {report["status"] for report in outcome.reports.values()} == {"ok"}


def test_a_lossy_pack_brings_its_own_model(run, images):
    run("encode in -o lossy.imgp -m m.imgm -q 30")
    Path("m.imgm").unlink()
    assert len(run("restore lossy.imgp -m som.imgm --noise 0 -o same --json").reports) == 4
    run("decode lossy.imgp -o decoded")
    for name in "a.png", "b.jpg.png":
        assert Image.open(f"same/{name}").tobytes() == Image.open(f"decoded/{name}").tobytes()


@pytest.mark.parametrize(
    "words", ["inspect m.imgm -o {} --image", "restore in/a.png -m som.imgm -o {} --mask"]
)
def test_a_flag_names_one_image_of_a_pack(run, images, words):
    run("encode mask.png -o masks.imgp")
    run(words.format("packed.png"), "masks.imgp/mask.png")
    run(words.format("plain.png"), "mask.png")
    assert Path("packed.png").read_bytes() == Path("plain.png").read_bytes()
    assert "as in.imgp/NAME" in run(words.format("x.png"), "in.imgp", status=2).err
    assert "no such file" in run(words.format("x.png"), "in.imgp/gone.png", status=1).err
    assert "gone.png: cannot read" in run(words.format("x.png"), "gone.png", status=1).err


def test_restore_resumes(run, tree, images):
    words = "restore in -m som.imgm -o out --json --noise"
    run(words, 5)
    whole = tree("out")
    Path("out/c.tif").unlink()
    statuses = [report["status"] for report in run(words, 5, "--resume").reports.values()]
    assert statuses == ["skipped", "skipped", "ok", "skipped"]
    assert "another source, model or options" in run(words, 30, "--resume", status=1).err
    assert tree("out") == whole


def test_eval_checks_the_device_once(run, images, monkeypatch):
    pytest.importorskip("numba_cuda")

    def refuse():
        raise DeviceError("no GPU here")

    monkeypatch.setattr("imgcomp.jit.cuda.runtime.start", refuse)
    assert run("eval in -m m.imgm --device cuda", status=1).err == "imgcomp: no GPU here\n"
