"""`imgcomp encode`."""

from dataclasses import replace
from functools import partial
from typing import Annotated

from typer import Option

from imgcomp.cli import parameters as shared
from imgcomp.cli.text import time_text
from imgcomp.devices import check_device
from imgcomp.errors import OptionError
from imgcomp.options import DEFAULT_MAX_PIXELS, encode_options
from imgcomp.threads import thread_count


def encode(
    inputs: shared.Inputs = None,
    output: shared.Output = None,
    model_path: shared.ModelPath = None,
    method: Annotated[
        str | None,
        Option(
            help=f"Learn from each image itself and embed the result: {shared.METHOD_NAMES}.",
            autocompletion=shared.complete_method,
        ),
    ] = None,
    quality: Annotated[
        float | None, Option("-q", "--quality", help="0 to 100. Default: 70; deep images exact.")
    ] = None,
    psnr: Annotated[float | None, Option(metavar="DB", help="The lowest PSNR.")] = None,
    bpp: Annotated[float | None, Option(help="The most bits per pixel.")] = None,
    ratio: Annotated[float | None, Option(help="The lowest ratio to the raw samples.")] = None,
    max_error: Annotated[int | None, Option(help="The largest error of any sample.")] = None,
    lossless: Annotated[bool, Option("--lossless", help="Keep every sample exact.")] = False,
    lossless_for: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Keep matching images exact.")
    ] = None,
    fixed_rate: Annotated[
        bool, Option("--fixed-rate", help="Spend the same bits on every block.")
    ] = False,
    effort: Annotated[int | None, Option(help="1 (fast) to 5 (small). Default: 3.")] = None,
    tune: Annotated[str | None, Option(help="psnr (default) or perceptual.")] = None,
    embed_model: Annotated[
        bool, Option("--embed-model", help="Put the model in each file.")
    ] = False,
    strip: Annotated[
        bool, Option("--strip", help="Drop metadata, but keep orientation and colour.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Code a sample, write nothing, estimate size and time.")
    ] = False,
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
    force: shared.Force = False,
    resume: shared.Resume = False,
    max_pixels: shared.MaxPixels = DEFAULT_MAX_PIXELS,
    peak: shared.Peak = None,
    jobs: shared.Jobs = None,
    device: shared.Device = None,
    scheduler: shared.Scheduler = None,
    as_json: shared.Json = False,
    quiet: shared.Quiet = False,
) -> None:
    """Compress images into .imgc files, or into one pack."""
    options, training = encode_options(shared.option_values(locals()))
    threads = thread_count(jobs)
    shared.check_scheduler(scheduler, jobs, output, *inputs or ())
    selection = shared.select(inputs, files_from, null, exclude)
    if model_path is not None and method is not None:
        raise OptionError("give -m or --method, not both")
    if dry_run and scheduler is not None:
        raise OptionError("--dry-run codes its sample here, so --scheduler does not apply")

    from imgcomp.api.forms import Recipe
    from imgcomp.api.model_files import ModelKeeper
    from imgcomp.batch.jobs.encoding import EncodeSettings, encode_file, plan_encoding
    from imgcomp.batch.outputs.writer import Writer, prepare_writer, remove_leftovers
    from imgcomp.batch.plan import choose_place
    from imgcomp.batch.tasks import Place
    from imgcomp.batch.workers.runner import run_tasks
    from imgcomp.cli.display import Display
    from imgcomp.cli.dry_run import estimate
    from imgcomp.cli.summary import quality_line, saving_line, show_table
    from imgcomp.formats.builtin import is_builtin
    from imgcomp.formats.model import load_model
    from imgcomp.formats.names import CONTAINER_SUFFIX

    model = None if model_path is None else load_model(model_path)
    place = choose_place(selection, output, may_pack=True)
    if place is Place.STREAM:
        if not dry_run:
            shared.check_standard_output(as_json)
        options = replace(options, embed_model=embed_model or model is not None)
    elif place is Place.PACK and embed_model:
        raise OptionError("--embed-model does not apply to a pack, which holds its model once")
    recipe = Recipe(options, training, model, strip, tuple(lossless_for or ()), max_pixels)
    check_device(options.device)
    keeper, model_bytes = None, 0
    if model is not None and not options.embed_model and not is_builtin(model.id):
        keeper, model_bytes = ModelKeeper(model, force), len(model.to_bytes())
    tasks = plan_encoding(selection, output, recipe.lossless_for)
    display = Display(as_json=as_json, quiet=quiet)
    if dry_run:
        settings = EncodeSettings(recipe, Writer(resume=resume), keeper, dry_run=True)
        estimate(tasks, settings, threads, display, model_bytes)
        return display.finish()
    writer = prepare_writer(tasks, [CONTAINER_SUFFIX], force=force, resume=resume, model=model_path)
    run = partial(run_tasks, threads=threads, scheduler=scheduler, uses_gpu=device == "cuda")
    totals = display.totals
    if place is Place.PACK:
        from imgcomp.batch.outputs.packing import Packer

        packer = Packer(str(output), tasks, recipe, writer)
        results = run(encode_file, packer.tasks, EncodeSettings(recipe))
        display.follow("Encoding", len(tasks), packer.gather(results))
        totals.bytes = packer.size - model_bytes
    else:
        settings = EncodeSettings(recipe, writer, keeper)
        results = run(encode_file, tasks, settings, publish=writer.publish)
        display.follow("Encoding", len(tasks), results)
        model_bytes *= len(totals.kept_models)
        if scheduler is not None:  # a worker may have died
            remove_leftovers(tasks, [CONTAINER_SUFFIX])
    show_table(display)
    display.tell(f"{display.tally('encoded')}, in {time_text(display.seconds)}")
    if totals.source_bytes:
        display.tell(saving_line(totals.source_bytes, totals.bytes, model_bytes))
    if totals.image_bytes:
        display.tell(quality_line(totals))
    return display.finish()
