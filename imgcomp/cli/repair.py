"""`imgcomp repair`."""

from typing import Annotated

from typer import Argument

from imgcomp.cli import parameters as shared


def repair(
    pack: Annotated[str, Argument(metavar="PACK", help="A damaged or unfinished pack.")],
    output: Annotated[
        str, shared.output_option(metavar="NEW.imgp", help="Where to write the repaired pack.")
    ],
    model_path: Annotated[
        str | None,
        shared.model_option(help="Another copy of the pack's model, if its own is damaged."),
    ] = None,
    force: shared.Force = False,
    as_json: shared.Json = False,
    quiet: shared.Quiet = False,
) -> None:
    """Copy all that is intact in a damaged pack to a new one.

    \b
    Examples:
      imgcomp repair photos.imgp -o sound.imgp
      imgcomp repair photos.imgp -o sound.imgp -m photos.imgm   # if its model is damaged
    """
    from imgcomp.batch.runs.repair import RepairRun
    from imgcomp.cli.display import Display

    run = RepairRun(pack, output, model_path)
    display = Display(as_json=as_json, quiet=quiet)
    for fault in run.reader.faults:
        display.tell(f"{pack}: {fault}")
    display.follow("Copying", run.reader.header.records, run.results(force=force))
    display.tell(f"{display.tally('kept')}; wrote {output}")
    display.finish()
