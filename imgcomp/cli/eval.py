"""`imgcomp eval`."""

from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Annotated

from typer import Option

from imgcomp.cli import parameters as shared
from imgcomp.cli.analysing import checked_model, writer_sparing
from imgcomp.devices import check_device
from imgcomp.errors import Error, OptionError
from imgcomp.options import DEFAULT_MAX_PIXELS, encode_options
from imgcomp.threads import thread_count

BUILT_IN = "built-in"
_DEFAULT_PSNR = 36.0
_PICTURED_IMAGES = 6


def eval(
    inputs: shared.Inputs = None,
    model_paths: Annotated[
        list[str] | None,
        Option(
            "-m",
            "--model",
            metavar="MODEL",
            help=f"A trained model; give several to compare them. Default: {BUILT_IN}.",
        ),
    ] = None,
    against: Annotated[
        list[str] | None,
        Option(metavar="PEERS", help="Add curves, BD-rates and speeds: jpeg,webp,avif,jxl,j2k."),
    ] = None,
    psnr: Annotated[
        float | None,
        Option(metavar="DB", help=f"Compare at this PSNR. Default: {_DEFAULT_PSNR:g}."),
    ] = None,
    bpp: Annotated[float | None, Option(help="Compare at this many bits per pixel.")] = None,
    ratio: Annotated[float | None, Option(help="Compare at this ratio to the raw samples.")] = None,
    quality: Annotated[
        float | None, Option("-q", "--quality", help="Compare at this quality, 0 to 100.")
    ] = None,
    max_error: Annotated[int | None, Option(help="Compare at this largest error.")] = None,
    lossless: Annotated[bool, Option("--lossless", help="Compare exact coding.")] = False,
    fixed_rate: Annotated[
        bool, Option("--fixed-rate", help="Spend the same bits on every block.")
    ] = False,
    effort: Annotated[int | None, Option(help="As in encode.")] = None,
    tune: Annotated[str | None, Option(help="As in encode.")] = None,
    window: Annotated[
        tuple[float, float] | None,
        Option(metavar="LOW HIGH", help="The PSNRs of a BD-rate. Default: 30 42; deep images all."),
    ] = None,
    sample: Annotated[
        int | None,
        Option(min=0, metavar="N", help="Images per folder; 0 for all. Default: up to 100."),
    ] = None,
    sample_seed: Annotated[int, Option("--seed", min=0, help="Seed of the sample.")] = 0,
    csv_path: Annotated[
        str | None, Option("--csv", metavar="FILE", help="Write a row per model and image.")
    ] = None,
    html_path: Annotated[
        str | None, Option("--html", metavar="FILE", help="Write a page with curves and crops.")
    ] = None,
    files_from: shared.FilesFrom = None,
    null: shared.Null = False,
    exclude: shared.Exclude = None,
    force: shared.Force = False,
    max_pixels: shared.MaxPixels = DEFAULT_MAX_PIXELS,
    peak: shared.Peak = None,
    jobs: shared.Jobs = None,
    device: shared.Device = None,
    scheduler: shared.Scheduler = None,
    as_json: Annotated[
        bool, Option("--json", help="Print one JSON object per model, image and line.")
    ] = False,
    quiet: shared.Quiet = False,
) -> None:
    """Compare models, and other codecs, on the same images."""
    given = shared.option_values(locals())
    if not lossless and (psnr, bpp, ratio, quality, max_error) == (None,) * 5:
        given["psnr"] = _DEFAULT_PSNR
    options, _ = encode_options(given)
    threads = thread_count(jobs)
    peers = _peers(against or [])
    if window is not None and not peers:
        raise OptionError("--window needs --against")
    if window is not None and not window[0] + 1 <= window[1]:
        raise OptionError("--window takes a low PSNR, and then one at least 1 dB higher")
    outputs = [path for path in (csv_path, html_path) if path is not None]
    _check_outputs(outputs, as_json, force)
    shared.check_scheduler(scheduler, jobs, *inputs or ())
    selection = shared.select(inputs, files_from, null, exclude)

    from imgcomp.analysis.evaluation.collection import collect
    from imgcomp.analysis.evaluation.job import EvalSettings, evaluate_file
    from imgcomp.api.sources import find_images
    from imgcomp.batch.tasks import Task
    from imgcomp.batch.workers.runner import run_tasks
    from imgcomp.cli.display import Display
    from imgcomp.cli.eval_findings import Findings
    from imgcomp.cli.eval_records import csv_text, json_lines
    from imgcomp.cli.eval_tables import print_tables

    if html_path is not None:
        from imgcomp.cli.eval_page import html_page

    models = {
        path: checked_model(None if path == BUILT_IN else path)
        for path in model_paths or [BUILT_IN]
    }
    for model in models.values():
        options.check_method(model.method)
    check_device(options.device)
    found = find_images(selection)
    writer = writer_sparing(found, [*models, files_from], force)
    for path in outputs:
        writer.check(path)

    collections = collect((item for item in found if item.is_file), sample, sample_seed)
    in_turn = filter(None, chain(*zip_longest(*(group.chosen for group in collections))))
    pictured = islice(in_turn, _PICTURED_IMAGES if html_path else 0)
    settings = EvalSettings(
        tuple(models.values()),
        peers,
        options,
        bool(peers or html_path),
        window,
        frozenset(Path(item.path).absolute() for item in pictured),
        max_pixels,
    )
    chosen = {item.path: item for group in collections for item in group.chosen}
    tasks = [Task(item) for item in (*(i for i in found if not i.is_file), *chosen.values())]
    findings = Findings(list(models), settings, collections)
    display = Display(as_json=False, quiet=quiet)
    on_gpu = options.device == "cuda"
    reports = run_tasks(evaluate_file, tasks, settings, threads, scheduler, uses_gpu=on_gpu)
    display.follow("Evaluating", len(tasks), reports, findings.add)

    if as_json or "-" in outputs:  # otherwise the tables say so
        for line in findings.sampling():
            display.tell(line)
    has_figures = any(group.measured for group in collections)
    if as_json:
        print(*json_lines(findings), sep="", end="", flush=True)
    elif has_figures and "-" not in outputs:
        print_tables(findings)
    if not has_figures:
        display.finish()
        raise Error("found no images")
    if csv_path is not None:
        with writer.open(csv_path) as file:
            file.write(csv_text(findings).encode(errors="backslashreplace"))
    if html_path is not None:
        with writer.open(html_path) as file:
            file.write(html_page(findings).encode())
    display.finish()


def _peers(lists: list[str]) -> tuple[str, ...]:
    from imgcomp.analysis.evaluation.peers import PEERS

    names = [name.strip().lower() for listed in lists for name in listed.split(",")]
    for name in names:
        if name not in PEERS:
            raise OptionError(f"--against takes {', '.join(PEERS)}, not {name!r}")
    return tuple(dict.fromkeys(names))


def _check_outputs(outputs: list[str], as_json: bool, force: bool) -> None:
    if "" in outputs:
        raise OptionError("--csv and --html need a name")
    if len({Path(path).resolve() for path in outputs}) < len(outputs):
        raise OptionError("--csv and --html need different files")
    if "-" in outputs and as_json:
        raise OptionError("--json and another output cannot share standard output")
    if force and not outputs:
        raise OptionError("--force needs --csv or --html")
