"""What `eval` found, as tables for the terminal and for the page."""

from statistics import geometric_mean
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Column
from rich.table import Table as Grid

from imgcomp.analysis.evaluation.collection import Cell, cell_of
from imgcomp.analysis.evaluation.curves import mean_comparison
from imgcomp.analysis.evaluation.findings import Findings, title_of
from imgcomp.analysis.evaluation.measurement import Measurement
from imgcomp.analysis.evaluation.metrics import METRICS
from imgcomp.analysis.evaluation.peers import PEERS
from imgcomp.wording import counted, printable, size_text

_LISTED_GAPS = 12


class Table(NamedTuple):
    title: str
    head: list[str]
    rows: list[list[str]]
    notes: list[str]
    text_columns: int = 1  # the others hold figures
    best: frozenset[tuple[int, int]] = frozenset()  # rows and columns


def tables(findings: Findings) -> list[Table]:
    peers = (
        [_against(findings)] if findings.settings.peers and findings.settings.with_curves else []
    )
    return [_matrix(findings), *peers, _models(findings)]


def terminal_text(findings: Findings) -> str:
    """In characters that standard output can take."""
    console, texts = Console(markup=False, highlight=False, emoji=False), []
    for table in tables(findings):
        grid = Grid(
            *(
                Column(printable(name), justify="left" if at < table.text_columns else "right")
                for at, name in enumerate(table.head)
            ),
            box=box.SIMPLE_HEAD,
            show_edge=False,
            pad_edge=False,
        )
        for row in table.rows:
            grid.add_row(*map(printable, row))
        console.width = 10_000  # a figure that is cut short is worse than a long line
        with console.capture() as drawn:
            console.print(grid)
        lines = [table.title, *drawn.get().splitlines(), *map(printable, table.notes)]
        texts.append("\n".join(line.rstrip() for line in lines))
    return "\n\n".join(texts).encode(console.encoding, "backslashreplace").decode(console.encoding)


def cell_text(cell: Cell) -> str:
    if cell.bpp is None:
        return ""
    if cell.psnr is None:
        return f"{cell.bpp:.3f} bpp, exact"
    scores = (METRICS[name].text(score) for name, score in cell.scores.items())
    return ", ".join([f"{cell.bpp:.3f} bpp", f"{cell.psnr:.2f} dB", *scores])


def _matrix(findings: Findings) -> Table:
    subjects: list[tuple[str, list[Measurement]]] = []
    for group in findings.collections:
        if group.name is None or len(findings.collections) == 1:
            subjects += [(path, [image]) for path, image in group.measured.items()]
        if len(group.measured) > (group.name is None):
            subjects.append((title_of(group), list(group.measured.values())))
    options = findings.settings.options
    rows, gaps, best = [], [], set()
    for row, (label, images) in enumerate(subjects):
        cells = [cell_of(images, codec) for codec in range(len(findings.names))]
        rows.append([label, *map(cell_text, cells), _source_text(images)])
        for name, cell in zip(findings.names, cells, strict=True):
            if cell.missed:
                share = f"out of reach on {cell.missed:,}; the first: " * (len(images) > 1)
                gaps.append(f"Empty: {name} on {label}: {share}{cell.reason}.")
        at_size = options.bpp or options.ratio
        costs = {
            column: -(cell.psnr or float("inf")) if at_size else cell.bpp
            for column, cell in enumerate(cells, 1)
            if cell.bpp is not None and options.quality is None
        }
        if len(costs) > 1:
            best |= {(row, column) for column in costs if costs[column] == min(costs.values())}
    if len(gaps) > _LISTED_GAPS:
        gaps[_LISTED_GAPS:] = [f"And {len(gaps) - _LISTED_GAPS:,} more; --json has every reason."]
    notes = [*findings.sampling(), *gaps]
    if findings.unmeasured:
        notes.append(f"Left out, unread: {counted(len(findings.unmeasured), 'file')}.")
    title = f"Whole files {_target_text(findings)}{', at a fixed rate' * options.fixed_rate}"
    return Table(title, ["images", *findings.names, "source"], rows, notes, best=frozenset(best))


def _source_text(images: list[Measurement]) -> str:
    size = sum(image.source_bytes for image in images)
    pixels = sum(image.layout.height * image.layout.width * image.source_pages for image in images)
    return f"{8 * size / pixels:.3f} bpp, {size_text(size)}"


def _target_text(findings: Findings) -> str:
    options = findings.settings.options
    if options.psnr is not None:
        return f"at {options.psnr:g} dB or more"
    if options.bpp is not None:
        return f"at {options.bpp:g} bpp or less"
    if options.ratio is not None:
        return f"at a ratio of {options.ratio:g} or more"
    if options.quality is not None:
        peers = ", and peers at the first model's PSNR" * bool(findings.settings.peers)
        return f"at quality {options.quality:g}{peers}"
    return f"with errors up to {options.error_bound}" if options.error_bound else "without loss"


def _against(findings: Findings) -> Table:
    rows, metrics = [], findings.settings.metrics
    for title, images in findings.titled():
        for codec, name in enumerate(findings.model_names):
            for peer in (peer for peer in findings.settings.peers if peer in PEERS):
                results = (image.results[codec].against.get(peer) for image in images)
                found = [comparison for comparison in results if comparison]
                figures = [""] * 4
                if found:
                    mean = mean_comparison(found)
                    figures = [
                        f"{mean.bd_rate:+.1f}%",
                        _speeds(mean.ours.encode_seconds, mean.theirs.encode_seconds),
                        _speeds(mean.ours.decode_seconds, mean.theirs.decode_seconds),
                        f"{mean.low:.1f}-{mean.high:.1f}",
                    ]
                figures.append(f"{len(found):,} of {len(images):,}")
                for metric in metrics:
                    rates = [image.results[codec].bd_rates.get((peer, metric)) for image in images]
                    figures.append(_mean_rate([rate for rate in rates if rate is not None]))
                rows.append([title, name, peer, *figures])
    head = ["images", "model", "peer", "BD-rate", "encode MP/s", "decode MP/s", "dB", "compared"]
    return Table(
        "Against the peers, at equal PSNR",
        [*head, *(f"BD-rate at equal {METRICS[metric].title}" for metric in metrics)],
        rows,
        [
            "A negative BD-rate means smaller files than the peer's, where both curves reach.",
            "Speeds are the model's and the peer's, on one thread, without compilation.",
        ],
        text_columns=3,
    )


def _mean_rate(bd_rates: list[float]) -> str:
    if not bd_rates:
        return ""
    mean = 100 * geometric_mean(1 + rate / 100 for rate in bd_rates) - 100
    return f"{mean:+.1f}% (of {len(bd_rates):,})"


def _models(findings: Findings) -> Table:
    rows = [
        [name, model.method, model.id, size_text(len(model.to_bytes()))]
        for name, model in zip(findings.model_names, findings.settings.models, strict=True)
    ]
    note = "A model is stored once, and is not counted in the files."
    return Table("Models", ["model", "method", "id", "size"], rows, [note], text_columns=3)


def _speeds(*seconds_per_pixel: float) -> str:
    speeds = [1e-6 / seconds for seconds in seconds_per_pixel]
    return " vs ".join(f"{speed:.{(speed < 100) + (speed < 10)}f}" for speed in speeds)
