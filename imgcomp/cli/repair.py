"""`imgcomp repair`."""

from typing import Annotated

from typer import Argument

from imgcomp.cli import parameters as shared
from imgcomp.formats.urls import shown


def repair(
    path: Annotated[
        str, Argument(metavar="FILE", help="A damaged or unfinished pack or .imgc file.")
    ],
    output: Annotated[
        str, shared.output_option(metavar="NEW", help="Where to write the repaired file.")
    ],
    model_path: Annotated[
        str | None,
        shared.model_option(help="Another copy of the model, if the one in the file is damaged."),
    ] = None,
    force: shared.Force = False,
    as_json: shared.Json = False,
    quiet: shared.Quiet = False,
) -> None:
    """Copy all that is intact in a damaged pack or .imgc file to a new one.

    Of a stack or a large image, only the damaged pages or tiles are lost. They are named, and
    decode as zeros.

    \b
    Examples:
      imgcomp repair photos.imgp -o sound.imgp
      imgcomp repair map.tif.imgc -o saved.tif.imgc
    """
    from imgcomp.batch.runs.repair import RepairRun
    from imgcomp.cli.display import Display

    run = RepairRun(path, output, model_path)
    display = Display(as_json=as_json, quiet=quiet)
    for fault in run.faults:
        display.tell(f"{shown(path)}: {fault}")
    display.follow("Copying", run.count, run.results(force=force))
    display.tell(f"{display.tally('whole', 'incomplete or lost')}; wrote {output}")
    display.finish()
