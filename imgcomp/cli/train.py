"""`imgcomp train`."""

from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

from typer import Option

from imgcomp.cli import parameters as shared
from imgcomp.devices import check_device
from imgcomp.errors import OptionError
from imgcomp.options import DEFAULT_MAX_PIXELS, DEFAULT_METHOD, train_options
from imgcomp.threads import thread_count
from imgcomp.wording import counted, size_text, time_text


def train(
    output: Annotated[str, Option("-o", "--output", metavar="MODEL.imgm", help="The new model.")],
    inputs: shared.Inputs = None,
    method: Annotated[
        str, Option(help=f"{shared.METHOD_NAMES}.", autocompletion=shared.complete_method)
    ] = DEFAULT_METHOD,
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
    max_pixels: shared.MaxPixels = DEFAULT_MAX_PIXELS,
    jobs: shared.Jobs = None,
    device: shared.Device = None,
    as_json: shared.Json = False,
    quiet: shared.Quiet = False,
) -> None:
    """Learn a model from images."""
    options = train_options(shared.option_values(locals()))
    check_device(options.device)
    threads = thread_count(jobs)
    selection = shared.select(inputs, files_from, null, exclude)

    from imgcomp.api.sources import find_images
    from imgcomp.batch.jobs.training import read_pages
    from imgcomp.batch.outputs.writer import writer_sparing
    from imgcomp.batch.report import Report, Status
    from imgcomp.cli.display import Display
    from imgcomp.formats.model import Model
    from imgcomp.formats.names import refuse_unsupported_output
    from imgcomp.inputs.item import STANDARD_STREAM
    from imgcomp.training import train_model
    from imgcomp.training.sample import worth_reading

    if output == STANDARD_STREAM:
        shared.check_standard_output(as_json)
    elif not output or output.endswith("/"):
        raise OptionError("-o needs the name of a file, such as model.imgm")
    refuse_unsupported_output(output)
    found = find_images(selection)
    files = worth_reading(found, [item.size for item in found], options.seed)
    writer = writer_sparing(found, [], force)
    display = Display(as_json=as_json, quiet=quiet)
    images = source_bytes = done = 0

    def after_file(report: Report | None) -> None:
        nonlocal images, source_bytes, done
        if report is not None and report.status is Status.OK:
            images, source_bytes = images + 1, source_bytes + (report.source_bytes or 0)
        else:
            display.add(report)
        display.reach(done := done + 1)
        if done == len(files):
            display.begin("Learning", 1)

    def learn() -> Model:
        with writer.open(output) as file:  # first, so that a bad output costs no training time
            pages = read_pages(files, max_pixels, after_file)
            model = train_model(pages, options, threads=threads, progress=display.reach)
            file.write(model.to_bytes())
        return model

    display.begin("Reading", len(files))
    with display:  # on another thread, since Ctrl-C cannot reach one that runs a kernel
        model = ThreadPoolExecutor(1).submit(learn).result()
    size = len(model.to_bytes())
    report = Report(" ".join(inputs or [files_from or ""]), output=output, model=model.id)
    report.bytes, report.source_bytes = size, source_bytes
    report.details = {"method": model.method, "images": images, "notes": model.notes}
    display.add(report)
    display.tell(
        f"Learned {model.method} model {model.id} from {counted(images, 'image')} in "
        f"{time_text(display.seconds)}: {output}, {size_text(size)}"
    )
    if len(files) < len(found):
        display.tell(f"They are a random sample of the {len(found):,} files.")
    for sentence in model.notes.get("summary", ()):
        display.tell(sentence)
    display.finish()
