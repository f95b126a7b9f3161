"""Worker processes and Dask clusters must give what threads give."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import Client
from PIL import Image

from imgcomp.batch.workers import processes, runner

PROGRAM = [sys.executable, "-m", "imgcomp"]


@pytest.fixture
def thumbnails(astronaut, model):
    def make(count):
        Path("in").mkdir()
        for index in range(count):
            Image.fromarray(astronaut[index % 400 :][:32, 200:232]).save(f"in/{index:04}.png")
        Path("in/bad.png").write_text("bad")
        Path("in/notes.txt").write_text("notes")

    return make


def round_trip(run, tree, name, *flags):
    """All that the commands write and report, but for the outputs' own folder."""
    outcomes = [
        run(f"encode in -o {name}/set.imgp -m m.imgm --json", *flags, status=1),
        run(f"encode in -o {name}/c -m m.imgm --json --lossless-for in/000*", *flags, status=1),
        run(f"decode {name}/set.imgp -o {name}/d --json", *flags),
        run(f"decode {name}/c -o {name}/d --json", *flags, status=1),
        run(f"verify {name}/c --source in --json", *flags),
    ]
    return tree(name), [outcome.out.replace(name.encode(), b"") for outcome in outcomes]


def test_processes_give_the_same_bytes(run, tree, thumbnails, monkeypatch):
    thumbnails(40)
    Image.new("1", (5000, 4000)).save("in/0020 is large.png")
    expected = round_trip(run, tree, "threads", "-j", "1")
    monkeypatch.setattr(runner, "FILES_FOR_PROCESSES", 10)
    batches, original = [], processes.Processes.run
    monkeypatch.setattr(
        processes.Processes, "run", lambda *given: batches.append(1) or original(*given)
    )
    assert round_trip(run, tree, "workers", "-j", "2") == expected and batches


def test_a_cluster_gives_the_same_bytes(run, tree, thumbnails, cluster):
    thumbnails(40)
    expected = round_trip(run, tree, "threads")
    assert round_trip(run, tree, "workers", "--scheduler", cluster.scheduler_address) == expected


@pytest.mark.parametrize("output", ["out", "out/set.imgp"])
def test_a_worker_may_be_killed_midway(run, tree, thumbnails, cluster, output):
    thumbnails(1500)
    words = f"encode in --exclude bad.png -m m.imgm --json -o {output}"
    with Client(cluster) as client:
        client.wait_for_workers(2)
        victim = min(client.run(os.getpid).values())
    command = [*PROGRAM, *words.split(), "--scheduler", cluster.scheduler_address]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        first = process.stdout.readline()
        os.kill(victim, signal.SIGKILL)
        reports = [json.loads(line) for line in [first, *process.stdout]]
    assert process.returncode == 0 and len(reports) == 1501
    Path("out").rename("clustered")
    run(words)
    assert tree("clustered") == tree("out")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_worker_processes_end_with_the_command(thumbnails, stop):
    import psutil

    thumbnails(2)
    for index in range(3 * runner.FILES_FOR_PROCESSES):
        os.link("in/0000.png", f"in/1{index}.png")
    with subprocess.Popen(
        [*PROGRAM, *["encode", "in", "-o", "out", "-m", "m.imgm", "-j", "2", "--json"]],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        assert len(psutil.Process(process.pid).children()) >= 2
        (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
        _, errors = process.communicate()  # the pipes close only when the workers have ended
    assert errors == (b"imgcomp: interrupted\n" if stop == signal.SIGINT else b"")
    assert not list(Path("out").glob(".*"))


def test_a_cluster_that_cannot_be_used(run, thumbnails, monkeypatch):
    thumbnails(1)
    assert "cannot use the cluster" in run("encode in -o out --scheduler no://x", status=1).err
    run("encode in -o out --scheduler no://x -j 2", status=2)
    run("encode in/0000.png -o - --scheduler no://x", status=2)
    monkeypatch.delitem(sys.modules, "imgcomp.batch.workers.cluster")
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "imgcomp[dask]" in run("encode in -o out --scheduler no://x", status=1).err


def test_outputs_can_be_abandoned_by_a_signal_that_comes_while_they_are_being_abandoned():
    script = "from imgcomp.atomic import abandon_outputs as end; end(); end(); print('ended')"
    assert subprocess.check_output([sys.executable, "-c", script], timeout=60) == b"ended\n"
