"""Time every command and library call, each in a new process, with its peak memory."""

import argparse
import json
import os
import shutil
import sys
import tempfile
import threading
import time
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import psutil
from benchmark_inputs import HUGE, SAMPLES, Inputs, png_files

from imgcomp.options import METHODS
from imgcomp.threads import thread_count

HERE = Path(__file__).parent
LOSSY = ("-q", 70)
BRIEF_SECONDS = 3  # a quicker command is run three times, and the best counts


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # of the process and its children together
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def measure(*words: object, **environment: str) -> Cost:
    peak, start, done = 0, time.perf_counter(), threading.Event()
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen(
            [sys.executable, *map(str, words)], stdout=output, env=os.environ | environment
        )

        def watch() -> None:
            nonlocal peak
            while not done.wait(0.25):
                with suppress(psutil.Error):
                    family = [process, *process.children(recursive=True)]
                    peak = max(peak, sum(member.memory_info().rss for member in family))

        threading.Thread(target=watch, daemon=True).start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        done.set()
        if status:
            sys.exit(f"failed: {words}")
        output.seek(0)
        return Cost(seconds, max(peak, 1024 * usage.ru_maxrss) / 1e6, output.read())


def command(*words: object) -> Cost:
    costs = [measure("-m", "imgcomp", *words)]
    if costs[0].seconds < BRIEF_SECONDS:
        costs += [measure("-m", "imgcomp", *words) for _ in range(2)]
    return min(costs)


def writing(*words: object, to: Path) -> Cost:
    if to.is_dir():
        shutil.rmtree(to)
    to.unlink(missing_ok=True)
    return command(*words, "-o", to, "--force", "--quiet")


def calls(*words: object) -> tuple[dict[str, float], float]:
    cost = measure(HERE / "benchmark_calls.py", *words)
    return json.loads(cost.output), cost.megabytes


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


@cache
def trained(folder: Path, method: str, work: Path, *flags: str) -> tuple[Path, Cost]:
    path = Path(tempfile.mkdtemp(dir=work), "model.imgm")
    return path, writing("train", folder, "--method", method, *flags, to=path)


def start_up(inputs: Inputs) -> None:
    photo, coded = png_files(inputs.photos)[0], inputs.work / "one.imgc"
    writing("encode", photo, to=coded)
    row("--help", command("--help"))
    row("info", command("info", coded))


def first_runs(inputs: Inputs) -> None:
    """Each with no kernel compiled."""
    photo, coded = png_files(inputs.photos)[0], inputs.work / "one.imgc"
    jpeg = min(inputs.camera.iterdir(), key=lambda path: path.stat().st_size)
    row("input | encode | decode")
    for name, *words in (
        ("a JPEG file", jpeg),
        ("a JPEG file, -q 70", jpeg, *LOSSY),
        ("a photograph", photo),
        ("a photograph, --effort 5", photo, "--effort", 5),
        ("a photograph, -q 70", photo, *LOSSY),
        ("a drawing", inputs.drawing),
        ("floats", inputs.floats),
    ):
        costs = []
        for job in ("encode", *words, "-o", coded), ("decode", coded, "-o", f"{inputs.work}/one/"):
            with tempfile.TemporaryDirectory() as empty:
                costs += [
                    measure("-m", "imgcomp", *job, "--force", "--quiet", NUMBA_CACHE_DIR=empty)
                ]
        row(name, *costs)


def exact(inputs: Inputs) -> None:
    """Commands use all cores. Calls code one file after another, each on all cores."""
    pack, cores = inputs.work / "set.imgp", thread_count(None)
    row("input | encode | decode | verify | encode_file() | decode_file() | bytes | JPEG XL")
    for name, path in (
        ("one thumbnail", inputs.many_thumbnails(1) / "0000000.png"),
        ("100,000 thumbnails", inputs.many_thumbnails(100_000)),
        ("photographs", inputs.photos),
        ("camera files", inputs.camera),
        ("16-bit stack", inputs.stack),
        ("100 megapixels", inputs.mosaic(100)),
    ):
        costs = (
            writing("encode", path, to=pack),
            writing("decode", pack, to=inputs.work / "decoded"),
            command("verify", pack, "--quiet"),
        )
        (own, megabytes), (peer, _) = calls("own_files", path, cores), calls("jpeg_xl", path, cores)
        times = f"{own['encoding']:.3g} s, {megabytes:.0f} MB", f"{own['decoding']:.3g} s"
        beside = f"{peer['encoding']:.3g} s, {peer['decoding']:.3g} s, {peer['bytes']:,}"
        row(name, *costs, *times, f"{pack.stat().st_size:,}", beside)


def training(inputs: Inputs) -> None:
    for method in inputs.methods:
        folders = inputs.training, inputs.thumbnails / "train"
        row(method, *(trained(folder, method, inputs.work)[1] for folder in folders))


def lossy(inputs: Inputs) -> None:
    """Commands use all cores. Calls code one image after another, each on all cores."""
    cores = thread_count(None)
    row("input | method | encode | decode | verify | encode() | decode() | memory | bytes | PSNR")
    for name, path, peer in (
        ("one thumbnail", inputs.many_thumbnails(1) / "0000000.png", "webp"),
        ("100,000 thumbnails", inputs.many_thumbnails(100_000), "webp"),
        ("photographs", inputs.photos, "avif"),
        ("16-bit stack", inputs.stack, "j2k"),
        ("100 megapixels", inputs.mosaic(100), "avif"),
    ):
        for method in (*inputs.methods, peer):
            costs: list[object] = [""] * 3
            model, flags = method, []
            if method in METHODS:
                source = inputs.thumbnails / "train" if "thumbnail" in name else inputs.training
                model = "built-in"
                if method != "mixture" or "thumbnail" in name:
                    flags = ["-m", model := str(trained(source, method, inputs.work)[0])]
                pack = inputs.work / "set.imgp"
                costs = [
                    writing("encode", path, *flags, *LOSSY, to=pack),
                    writing("decode", pack, to=inputs.work / "decoded"),
                    command("verify", pack, "--quiet"),
                ]
            found, megabytes = calls("coding", path, model, cores)
            times = (f"{found[key]:.3g} s" for key in ("encoding", "decoding"))
            size = f"{found['bytes']:,}", f"{found['psnr']:.1f}"
            row(name, method, *costs, *times, f"{megabytes:.0f} MB", *size)


def scaling(inputs: Inputs) -> None:
    """Two cores against one, the command against the library, and ten times the input."""
    pack, decoded = inputs.work / "set.imgp", inputs.work / "decoded"
    row("input | target | command | one core | two | the library's rate | a tenth of the input")
    for name, path, tenth, quality in (
        ("100 camera files", inputs.many_camera_files(100), inputs.many_camera_files(10), ""),
        ("1000 photographs", inputs.many_photos(1000), inputs.many_photos(100), ""),
        ("250 photographs", inputs.many_photos(250), inputs.many_photos(25), 70),
        ("100,000 thumbnails", inputs.many_thumbnails(100_000), inputs.many_thumbnails(10_000), ""),
        ("100 megapixels", inputs.mosaic(100), inputs.mosaic(10), ""),
        ("100 megapixels", inputs.mosaic(100), inputs.mosaic(10), 70),
    ):
        target = ("-q", quality) if quality else ()
        less = {
            "encode": writing("encode", tenth, *target, to=pack).seconds,
            "decode": writing("decode", pack, to=decoded).seconds,
        }
        library = calls("own_files", path, 1, quality)[0]
        for verb, words, output in (("encode", [path, *target], pack), ("decode", [pack], decoded)):
            one, two = (writing(verb, *words, "-j", jobs, to=output).seconds for jobs in (1, 2))
            share = library[verb.removesuffix("e") + "ing"] / one
            figures = (
                f"{one:.1f} s",
                f"{one / two:.2f}×",
                f"{share:.0%}",
                f"{two / less[verb]:.1f}×",
            )
            row(name, f"-q {quality}" if quality else "exact", verb, *figures)


def streaming(inputs: Inputs) -> None:
    """A gigapixel and 4 GB, each after a tenth of that. It needs 12 GB of disk."""
    decoded = inputs.work / "decoded"
    row("input | bytes | target | encode | decode | verify --source")
    for name, scale in product(HUGE, (0.1, 1)):
        source, coded = inputs.huge(name, scale), inputs.work / f"{name}.imgc"
        for target in (), LOSSY:
            costs = (
                writing("encode", source, *target, to=coded),
                writing("decode", coded, to=decoded / name),
                command("verify", coded, "--source", source, "--quiet"),
            )
            row(name, f"{source.stat().st_size:,}", "lossy" if target else "exact", *costs)
            shutil.rmtree(decoded)
        source.unlink()
        coded.unlink()


def regions(inputs: Inputs) -> None:
    """Shares of the whole, as the mean and the worst of 40 places."""
    row("part | target | threads | the whole | time | bytes read")
    cases = (
        ("256×256 of 100 megapixels", inputs.mosaic(100)),
        ("one page of 400", inputs.stack_of(400)),
    )
    for (name, path), quality, threads in product(cases, ("", 70), (1, 2)):
        found, _ = calls("parts", path, threads, quality)
        shares = (f"{found[key]:.2%}, {found[f'worst {key}']:.2%}" for key in ("time", "bytes"))
        row(
            name,
            f"-q {quality}" if quality else "exact",
            threads,
            f"{found['whole']:.2f} s",
            *shares,
        )


def packs(inputs: Inputs) -> None:
    thumbnails, pack = inputs.thumbnails / "test", inputs.work / "set.imgp"
    own = trained(inputs.thumbnails / "train", "mixture", inputs.work)[0]
    cases: dict[str, tuple[Path, tuple[object, ...], int]] = {
        "thumbnails, exact": (thumbnails, (), 0),
        "thumbnails, -q 70": (thumbnails, LOSSY, 0),
        "thumbnails, -q 70 with their own model": (thumbnails, ("-m", own, *LOSSY), 0),
        "PNG photographs, exact": (inputs.photos, (), 0),
        "camera files, --resize 256 -q 70": (inputs.camera, ("--resize", 256, *LOSSY), 256),
    }
    for name, (folder, flags, longest) in cases.items():
        writing("encode", folder, *flags, to=pack)
        rates, _ = calls("random_reads", pack, folder, longest)
        ratio = f"{rates['pack'] / rates['pillow']:.2f}× Pillow's {rates['pillow']:,.0f}"
        row(name, f"{rates['pack']:,.0f} a second", ratio)


def million(inputs: Inputs) -> None:
    pack = inputs.work / "set.imgp"
    row("encode, from a tar", writing("encode", inputs.tar_of_thumbnails(1_000_000), to=pack))
    row("info", command("info", pack))
    row("opening in a worker", f"{1000 * calls('reopening', pack)[0]['seconds']:.0f} ms")


def analysis(inputs: Inputs) -> None:
    picture, thumbnails = inputs.work / "picture.png", inputs.many_thumbnails(10_000)
    model = trained(inputs.thumbnails / "train", "mixture", inputs.work)[0]
    denoiser, cost = trained(inputs.training, "autoencoder", inputs.work, "--variant", "denoising")
    row("train --variant denoising", cost)
    row(
        "restore, photographs",
        writing(
            "restore", inputs.photos, "-m", denoiser, "--noise", 25, to=inputs.work / "restored"
        ),
    )
    row("eval, photographs", command("eval", inputs.photos, "--quiet"))
    row("inspect", writing("inspect", model, to=picture))
    row("outliers, 10,000 thumbnails", command("outliers", thumbnails, "-m", model, "--quiet"))
    row("map, 10,000 thumbnails", writing("map", thumbnails, to=picture))


def learners(inputs: Inputs) -> None:
    print(measure(HERE / "benchmark_learners.py", inputs.training, inputs.photos).output)


PARTS = {
    part.__name__: part
    for part in (
        start_up,
        first_runs,
        exact,
        lossy,
        training,
        scaling,
        streaming,
        regions,
        packs,
        analysis,
        learners,
        million,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--photos", type=Path, default=SAMPLES, help="PNG files to measure on")
    parser.add_argument("--training", type=Path, default=SAMPLES, help="PNG files to learn from")
    parser.add_argument("--thumbnails", type=Path, help="holds train/ and test/")
    parser.add_argument("--deep", type=Path, help="holds test/, of 12-bit PNG files of one size")
    parser.add_argument("--camera", type=Path, help="holds camera*.jpg, at any depth")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    given = parser.parse_args()
    if unknown := set(given.parts) - PARTS.keys():
        parser.error(f"there is no part {min(unknown)}")
    with tempfile.TemporaryDirectory() as work:
        inputs = Inputs(
            Path(work),
            given.methods,
            given.photos,
            given.training,
            given.thumbnails,
            given.deep,
            given.camera,
        )
        for name in given.parts or PARTS:
            print(f"\n## {name}\n", flush=True)
            PARTS[name](inputs)


if __name__ == "__main__":
    main()
