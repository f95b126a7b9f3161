"""`imgcomp eval`."""

from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from imgcomp.cli import parameters as shared
from imgcomp.cli.help import INPUTS, OUTPUTS, TARGET
from imgcomp.errors import Error, OptionError
from imgcomp.options import DEFAULT_MAX_PIXELS, encode_options
from imgcomp.threads import thread_count

BUILT_IN = "built-in"
_DEFAULT_PSNR = 36.0
_target = partial(Option, rich_help_panel=TARGET)
_input = partial(Option, rich_help_panel=INPUTS)
_output = partial(Option, rich_help_panel=OUTPUTS)


def eval(
    inputs: shared.Inputs = None,
    model_paths: Annotated[
        list[str] | None,
        shared.model_option(
            help=f"A trained model, or {BUILT_IN} (the default). Repeat it to compare several.",
        ),
    ] = None,
    against: Annotated[
        list[str] | None,
        Option(
            metavar="CODECS",
            help="Also compare size and speed with these codecs, separated by commas: "
            "jpeg, webp, avif, jxl, j2k.",
        ),
    ] = None,
    metric: Annotated[
        list[str] | None,
        Option(
            metavar="NAMES",
            help="Also measure these beside PSNR, separated by commas: ssim, ssimulacra2.",
        ),
    ] = None,
    psnr: Annotated[
        float | None,
        _target(metavar="DB", help=f"Compare sizes at this PSNR. Default: {_DEFAULT_PSNR:g}."),
    ] = None,
    bpp: Annotated[
        float | None, _target(metavar="B", help="Compare PSNRs at this many bits per pixel.")
    ] = None,
    ratio: Annotated[
        float | None, _target(metavar="R", help="Compare PSNRs at this compression ratio.")
    ] = None,
    quality: Annotated[
        float | None,
        _target(
            "-q",
            "--quality",
            metavar="Q",
            help="Compare sizes and PSNRs at this quality, 0 to 100.",
        ),
    ] = None,
    max_error: Annotated[
        float | None,
        _target(metavar="E", help="Compare sizes when no sample may be off by more than this."),
    ] = None,
    lossless: Annotated[
        bool,
        _target(
            "--lossless", help="Compare sizes without loss. JPEG files are kept byte for byte."
        ),
    ] = False,
    fixed_rate: Annotated[bool, _target("--fixed-rate", help=shared.FIXED_RATE_HELP)] = False,
    effort: shared.Effort = None,
    tune: Annotated[str | None, _target(metavar="GOAL", help=shared.TUNE_HELP)] = None,
    window: Annotated[
        tuple[float, float] | None,
        _target(
            metavar="LOW HIGH",
            help="With --against, average the difference in size (the BD-rate) over these "
            "PSNRs. Default: 30 42, or for 16-bit images all that both codecs reach.",
        ),
    ] = None,
    sample: Annotated[
        int | None,
        _input(
            min=0,
            metavar="N",
            help="Measure N random images of each folder; 0 for all. Default: up to 100.",
        ),
    ] = None,
    sample_seed: Annotated[
        int, _input("--seed", min=0, metavar="N", help="Seed for choosing those images.")
    ] = 0,
    csv_path: Annotated[
        str | None,
        _output(
            "--csv", metavar="FILE", help="Also write a table with a row for each codec and image."
        ),
    ] = None,
    html_path: Annotated[
        str | None,
        _output(
            "--html",
            metavar="FILE",
            help="Also write a web page with rate-distortion curves and crops.",
        ),
    ] = None,
    files_from: shared.FilesFrom = None,
    null: shared.Null = False,
    exclude: shared.Exclude = None,
    force: shared.Force = False,
    axes: shared.Axes = None,
    max_pixels: shared.MaxPixels = DEFAULT_MAX_PIXELS,
    peak: shared.Peak = None,
    jobs: shared.Jobs = None,
    device: shared.Device = None,
    scheduler: shared.Scheduler = None,
    as_json: Annotated[
        bool, _output("--json", help="Print a line of JSON for each codec and image.")
    ] = False,
    quiet: shared.Quiet = False,
) -> None:
    """Compare models, and other codecs, on the same images.

    \b
    Examples:
      imgcomp eval photos -m photos.imgm -m built-in --psnr 38
      imgcomp eval photos --against jpeg,avif --html report.html
    """
    given = shared.option_values(locals())
    if not lossless and (psnr, bpp, ratio, quality, max_error) == (None,) * 5:
        given["psnr"] = _DEFAULT_PSNR
    options, _ = encode_options(given)
    threads = thread_count(jobs)
    peers, metrics = _peers(against or []), _metrics(metric or [])
    if window is not None and not peers:
        raise OptionError("--window needs --against")
    if window is not None and not window[0] + 1 <= window[1]:
        raise OptionError("--window takes a low PSNR, and then one at least 1 dB higher")
    outputs = [path for path in (csv_path, html_path) if path is not None]
    _check_outputs(outputs, as_json, force)
    shared.check_scheduler(scheduler, jobs, *inputs or ())
    selection = shared.select(inputs, files_from, null, exclude)

    from imgcomp.analysis.evaluation.comparison import EvalOutputs, EvalRun
    from imgcomp.analysis.evaluation.json_and_csv import json_lines
    from imgcomp.analysis.evaluation.tables import terminal_text
    from imgcomp.analysis.running import Runner
    from imgcomp.cli.display import Display

    paths = {name: None if name == BUILT_IN else name for name in model_paths or [BUILT_IN]}
    run = EvalRun(selection, paths, options, EvalOutputs(csv_path, html_path, force, files_from))
    display = Display(as_json=False, quiet=quiet)
    runner = Runner(threads, scheduler, display.follow)
    findings = run.measure(peers, metrics, window, sample, sample_seed, max_pixels, runner)

    if as_json or "-" in outputs:  # otherwise the tables say so
        for line in findings.sampling():
            display.tell(line)
    has_figures = any(group.measured for group in findings.collections)
    if as_json:
        print(*json_lines(findings), sep="", end="", flush=True)
    elif has_figures and "-" not in outputs:
        print(terminal_text(findings), flush=True)
    if not has_figures:
        display.finish()
        raise Error("found no images")
    run.write(findings)
    display.finish()


def _peers(lists: list[str]) -> tuple[str, ...]:
    from imgcomp.analysis.evaluation.peers import PEERS

    return _chosen("--against", lists, PEERS)


def _metrics(lists: list[str]) -> tuple[str, ...]:
    from imgcomp.analysis.evaluation.metrics import METRICS, check_installed

    check_installed(names := _chosen("--metric", lists, ["psnr", *METRICS]))
    return tuple(name for name in names if name in METRICS)


def _chosen(flag: str, lists: list[str], known: Collection[str]) -> tuple[str, ...]:
    names = [name.strip().lower() for listed in lists for name in listed.split(",")]
    for name in names:
        if name not in known:
            raise OptionError(f"{flag} takes {', '.join(known)}, not {name!r}")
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
