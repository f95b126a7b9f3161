"""`imgcomp encode`."""

from functools import partial
from typing import Annotated

from typer import Option

from imgcomp.cli import parameters as shared
from imgcomp.cli.help import KEEPING, LEARNING, LOSS, OUTPUTS
from imgcomp.devices import check_device
from imgcomp.errors import OptionError
from imgcomp.extras import how_to_get
from imgcomp.options import DEFAULT_MAX_PIXELS
from imgcomp.threads import thread_count
from imgcomp.wording import counted, time_text

_loss = partial(Option, rich_help_panel=LOSS)
_keeping = partial(Option, rich_help_panel=KEEPING)
_output = partial(Option, rich_help_panel=OUTPUTS)


def encode(
    inputs: shared.Inputs = None,
    output: Annotated[
        str | None,
        shared.output_option(
            help="A file, a folder, or a .imgp pack, which may be a URL; - for standard "
            "output. Default: beside each input."
        ),
    ] = None,
    model_path: Annotated[
        str | None,
        shared.model_option(help="A model from `imgcomp train`. Default: the built-in one."),
    ] = None,
    quality: Annotated[
        float | None,
        _loss("-q", "--quality", metavar="Q", help="Quality, from 0 to 100; 70 suits photographs."),
    ] = None,
    psnr: Annotated[
        float | None, _loss(metavar="DB", help="Give each page at least this PSNR.")
    ] = None,
    bpp: Annotated[
        float | None, _loss(metavar="B", help="Give each file at most this many bits per pixel.")
    ] = None,
    ratio: Annotated[
        float | None,
        _loss(metavar="R", help="Make each file this many times smaller than its raw samples."),
    ] = None,
    max_error: Annotated[
        float | None,
        _loss(
            metavar="E", help="Change no sample by more than this; for floats it may be a fraction."
        ),
    ] = None,
    fixed_rate: Annotated[bool, _loss("--fixed-rate", help=shared.FIXED_RATE_HELP)] = False,
    tune: Annotated[
        str | None,
        _loss(metavar="GOAL", help=shared.TUNE_HELP),
    ] = None,
    resize: Annotated[
        int | None,
        _loss(
            metavar="N",
            help="Shrink 8-bit pictures and masks so that the longer side is at most N pixels.",
        ),
    ] = None,
    lossless: Annotated[
        bool, _keeping("--lossless", help="Stay exact even if -m gives a lossy model.")
    ] = False,
    identical: Annotated[
        bool,
        _keeping("--identical", help="Keep every file byte for byte. A PNG then hardly shrinks."),
    ] = False,
    lossless_for: Annotated[
        list[str] | None,
        _keeping(metavar="GLOB", help="With loss, keep matching files exact. Repeatable."),
    ] = None,
    nodata: Annotated[
        float | None,
        _keeping(
            metavar="V",
            help="With loss, keep samples of this no-data value exact, and give it to no others.",
        ),
    ] = None,
    strip: Annotated[
        bool,
        _keeping(
            "--strip",
            help="Remove private metadata, such as GPS. A file that may keep some is an error.",
        ),
    ] = False,
    method: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help=f"Learn a lossy model from each image and embed it: {shared.METHOD_NAMES}.",
            autocompletion=shared.complete_method,
            rich_help_panel=LEARNING,
        ),
    ] = None,
    components: shared.Components = None,
    codebook_size: shared.CodebookSize = None,
    block_size: shared.BlockSize = None,
    variant: shared.Variant = None,
    epochs: shared.Epochs = None,
    learning_rate: shared.LearningRate = None,
    seed: shared.Seed = None,
    files_from: shared.FilesFrom = None,
    null: shared.Null = False,
    exclude: shared.Exclude = None,
    axes: shared.Axes = None,
    max_pixels: shared.MaxPixels = DEFAULT_MAX_PIXELS,
    force: shared.Force = False,
    resume: shared.Resume = False,
    append: Annotated[
        bool, _output("--append", help="Add to the pack that -o names, and keep what it holds.")
    ] = False,
    embed_model: Annotated[
        bool, _output("--embed-model", help="Put a copy of the lossy model in each file.")
    ] = False,
    dry_run: Annotated[
        bool, _output("--dry-run", help="Write nothing; estimate size and time from a sample.")
    ] = False,
    peak: shared.Peak = None,
    as_json: shared.Json = False,
    quiet: shared.Quiet = False,
    effort: shared.Effort = None,
    jobs: shared.Jobs = None,
    device: shared.Device = None,
    scheduler: shared.Scheduler = None,
) -> None:
    """Compress images into .imgc files, or into one pack. Exact unless loss is asked for.

    \b
    Examples:
      imgcomp encode photos -o photos.imgp      # exact, in one pack
      imgcomp encode photos -o small -q 70      # with loss, a file for each
    """
    options = shared.option_values(locals())
    threads = thread_count(jobs)
    shared.check_scheduler(scheduler, jobs, output, *inputs or ())
    selection = shared.select(inputs, files_from, null, exclude)
    if model_path is not None and method is not None:
        raise OptionError("give -m or --method, not both")
    if dry_run and scheduler is not None:
        raise OptionError("--dry-run codes its sample here, so --scheduler does not apply")

    from imgcomp.api.recipe import Recipe
    from imgcomp.batch.runs.encode import EncodeRun
    from imgcomp.cli.display import Display
    from imgcomp.cli.dry_run import estimate
    from imgcomp.cli.summary import (
        fidelity_line,
        quality_line,
        resizing_line,
        saving_line,
        show_table,
    )
    from imgcomp.formats.model import load_model

    recipe = Recipe.of(
        None if model_path is None else load_model(model_path),
        options,
        strip=strip,
        identical=identical,
        lossless_for=lossless_for or (),
        max_pixels=max_pixels,
    )
    check_device(recipe.options.device)
    if not dry_run:
        shared.check_output(selection, output, as_json)
    run = EncodeRun(selection, output, recipe, append=append)
    display = Display(as_json=as_json, quiet=quiet)
    for warning in run.warnings():
        display.add(warning)
    if dry_run:
        estimate(run, threads, resume, display)
        return display.finish()
    results = run.results(threads, scheduler, model_path, force=force, resume=resume)
    display.follow("Encoding", len(run.tasks), results)
    totals = display.totals
    output_bytes, model_bytes = totals.bytes, sum(totals.kept_models.values())
    if run.packer is not None:
        model_bytes = run.packer.model_bytes
        output_bytes = run.packer.size - run.packer.earlier_bytes - model_bytes
    show_table(display)
    display.tell(f"{display.tally('encoded')}, in {time_text(display.seconds)}")
    if totals.source_bytes:
        display.tell(fidelity_line(totals))
        display.tell(saving_line(totals.source_bytes, output_bytes, model_bytes))
    if totals.image_bytes:
        display.tell(quality_line(totals))
    if totals.duplicates:
        display.tell(f"{counted(totals.duplicates, 'duplicate')}: equal files are kept only once")
    if resize is not None:
        display.tell(resizing_line(totals))
    if totals.lacking_science:
        files = counted(totals.lacking_science, "file")
        display.tell(f"Coding the samples of {files} needs an extra; {how_to_get('science')}")
    if totals.spared:
        spared = counted(totals.spared, "image")
        display.tell(f"Copied {spared} that had loss already; --force adds the new loss to that")
    return display.finish()
