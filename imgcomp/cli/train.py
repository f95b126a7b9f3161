"""`imgcomp train`."""

import os
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import Annotated

from typer import Option

from imgcomp.cli import parameters as shared
from imgcomp.cli.help import LEARNING
from imgcomp.devices import check_device
from imgcomp.errors import OptionError
from imgcomp.formats.urls import shown
from imgcomp.options import DEFAULT_MAX_PIXELS, DEFAULT_METHOD, train_options
from imgcomp.threads import thread_count
from imgcomp.wording import counted, size_text, time_text


def train(
    output: Annotated[
        str, shared.output_option(metavar="MODEL.imgm", help="Where to write the model.")
    ],
    inputs: shared.Inputs = None,
    lossless: Annotated[
        bool, Option("--lossless", help="Learn to code exactly. Default: a lossy model.")
    ] = False,
    max_error: Annotated[
        float | None, Option(metavar="E", help="Learn to code with each sample within E.")
    ] = None,
    method: Annotated[
        str,
        Option(
            metavar="NAME",
            help=f"How a lossy model is learned: {shared.METHOD_NAMES}.",
            autocompletion=shared.complete_method,
            rich_help_panel=LEARNING,
        ),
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
    axes: shared.Axes = None,
    max_pixels: shared.MaxPixels = DEFAULT_MAX_PIXELS,
    jobs: shared.Jobs = None,
    device: shared.Device = None,
    as_json: shared.Json = False,
    quiet: shared.Quiet = False,
) -> None:
    """Learn a model from your images, with which `encode -m` makes smaller files of their kind.

    \b
    Examples:
      imgcomp train scans -o scans.imgm                 # for coding with loss
      imgcomp train camera -o camera.imgm --lossless    # for exact coding
    """
    options = train_options(shared.option_values(locals()))
    check_device(options.device)
    threads = thread_count(jobs)
    selection = shared.select(inputs, files_from, null, exclude)

    from imgcomp.batch.report import Report
    from imgcomp.batch.runs.train import TrainRun
    from imgcomp.cli.display import Display
    from imgcomp.formats.names import refuse_unsupported_output
    from imgcomp.inputs.item import STANDARD_STREAM

    if output == STANDARD_STREAM:
        shared.check_standard_output(as_json)
    elif not output or output.endswith(("/", os.sep)):
        raise OptionError("-o needs the name of a file, such as model.imgm")
    refuse_unsupported_output(output)
    run = TrainRun(selection, options, max_pixels)
    display, done = Display(as_json=as_json, quiet=quiet), count(1)

    def on_file(report: Report | None) -> None:
        display.add(report)
        display.advance()
        if next(done) == len(run.sample):
            display.begin("Learning", 1)

    display.begin("Reading", len(run.sample))
    with display:  # on another thread, since Ctrl-C cannot reach one that runs a kernel
        work = ThreadPoolExecutor(1).submit(
            run.train, output, threads, force, on_file, display.reach
        )
        model = work.result()
    size = model.file_size
    report = Report(
        " ".join(map(shown, inputs or [files_from or ""])), output=output, model=model.id
    )
    report.bytes, report.source_bytes = size, run.source_bytes
    report.details = {"method": model.method, "images": run.images, "notes": model.notes}
    display.add(report)
    display.tell(
        f"Learned {model.method} model {model.id} from {counted(run.images, 'image')} in "
        f"{time_text(display.seconds)}: {output}, {size_text(size)}"
    )
    if len(run.sample) < len(run.found):
        display.tell(f"They are a random sample of the {len(run.found):,} files.")
    for sentence in model.notes.get("summary", ()):
        display.tell(sentence)
    display.finish()
