"""`imgcomp repair`."""

from typing import Annotated

from typer import Argument

from imgcomp.cli import parameters as shared
from imgcomp.errors import OptionError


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
    from imgcomp.batch.jobs.repairing import repair_pack
    from imgcomp.batch.outputs.writer import Writer
    from imgcomp.cli.display import Display
    from imgcomp.formats.model import load_model
    from imgcomp.formats.names import PACK_SUFFIX, is_pack_name, refuse_unsupported_output
    from imgcomp.formats.pack.reader import PackReader
    from imgcomp.inputs.item import Input, identity
    from imgcomp.permissions import access_of

    refuse_unsupported_output(output)
    if not is_pack_name(output):
        raise OptionError(f"the name of a pack ends in {PACK_SUFFIX}, and {output} does not")
    model = None if model_path is None else load_model(model_path)
    reader = PackReader(pack, is_patient=True)
    display = Display(as_json=as_json, quiet=quiet)
    for fault in reader.faults:
        display.tell(f"{pack}: {fault}")
    item = Input(pack, "", access=access_of(pack), mtime_ns=reader.status.st_mtime_ns)
    rules = Writer(force, protected={identity(reader.status)})
    results = repair_pack(reader, item, output, model, rules)
    display.follow("Copying", reader.header.records, results)
    display.tell(f"{display.tally('kept')}; wrote {output}")
    display.finish()
