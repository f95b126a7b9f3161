"""What `eval` found, as one page that needs no other file and runs no script."""

import base64
import html
import io
from collections.abc import Iterator
from itertools import product

import numpy as np

from imgcomp.analysis.evaluation.collection import cell_of, mean_curves
from imgcomp.analysis.evaluation.crops import error_maps
from imgcomp.analysis.evaluation.findings import Findings
from imgcomp.analysis.evaluation.measurement import Measurement
from imgcomp.analysis.evaluation.metrics import METRICS
from imgcomp.analysis.evaluation.tables import Table, cell_text, tables
from imgcomp.extras import needs_extra
from imgcomp.images.pillow_bridge import to_image
from imgcomp.wording import printable

with needs_extra("plot", "`html`"):
    import matplotlib

    from imgcomp.analysis.evaluation.plot import curves_svg

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>imgcomp eval</title>
<style>
:root { color-scheme: light dark; --rule: #8885; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 78rem; margin: 0 auto; padding: 1rem;
  overflow-wrap: anywhere; }
h1 { font-size: 1.5rem; } h2 { font-size: 1.2rem; margin-top: 2.2rem; } h3 { font-size: 1rem; }
p, figcaption { font-size: .88rem; margin: .35rem 0; }
.scroll { overflow-x: auto; margin-bottom: .7rem;  /* a shadow shows that there is more */
  background: linear-gradient(to left, Canvas 1.5rem, #0000) right / 3rem 100% no-repeat local,
    linear-gradient(to left, #888a, #0000) right / 1rem 100% no-repeat; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .3em .6em; border-bottom: 1px solid var(--rule); text-align: right; }
td { white-space: nowrap; }
th { min-width: 4.5em; }
.text { text-align: left; white-space: normal; }
.text bdi { display: block; width: max-content; max-width: min(22rem, 26vw); }
@media (max-width: 40rem) { table { font-size: .75rem; } }
.best { font-weight: 600; background: #2a82; }
.plots, .crops { display: grid; gap: 1rem; }
.plots { grid-template-columns: repeat(auto-fill, minmax(min(32rem, 100%), 1fr)); }
.crops { grid-template-columns: repeat(auto-fill, minmax(min(21rem, 100%), 1fr)); }
figure { margin: 0; }
.plots img { width: 100%; }
.crops img { width: 49%; margin-right: 1%; aspect-ratio: 1; object-fit: contain;
  image-rendering: pixelated; vertical-align: top; }
</style>
<h1>imgcomp eval</h1>"""


def html_page(findings: Findings) -> str:
    matrix, *others = tables(findings)
    parts = [_HEAD, *_table(matrix), *_plots(findings)]
    parts += [part for table in others for part in _table(table)]
    parts.append("<h2>Crops, and their errors</h2>")
    images = {path: image for g in findings.collections for path, image in g.measured.items()}
    for path, image in images.items():
        parts += _crops(path, image, findings.names)
    return "\n".join([*parts, "</html>\n"])


def _table(table: Table) -> Iterator[str]:
    def cell(tag: str, row: int, column: int, text: str) -> str:
        style = "text" if column < table.text_columns else "best" * ((row, column) in table.best)
        shown = _text(text) if row < 0 or style == "text" else _text(text).replace(", ", "<br>")
        return f'<{tag} class="{style}"><bdi>{shown}</bdi></{tag}>'

    yield f'<h2>{_text(table.title)}</h2><div class="scroll" tabindex="0"><table>'
    for row, texts in enumerate([table.head, *table.rows], -1):
        tag = "th" if row < 0 else "td"
        yield f"<tr>{''.join(cell(tag, row, *pair) for pair in enumerate(texts))}</tr>"
    yield "</table></div>"
    yield from (f"<p>{_text(note)}</p>" for note in table.notes)


def _plots(findings: Findings) -> Iterator[str]:
    yield '<h2>Rate and distortion</h2><div class="plots">'
    for (title, images), metric in product(findings.titled(), [None, *findings.settings.metrics]):
        curves, count = mean_curves(images, len(findings.names), metric)
        quality = "PSNR (dB)" if metric is None else METRICS[metric].title
        if not curves:
            why = "every setting is exact" if metric is None else f"no setting has an {quality}"
            yield f"<p>{_text(title)}: no curve, since {why}.</p>"
            continue
        labelled = {printable(name): curves.get(at, []) for at, name in enumerate(findings.names)}
        svg = curves_svg(labelled, findings.settings.peers, quality)
        means = f": at each setting, the mean of {count:,}" * (len(images) > 1)
        yield _figure(_image("svg+xml", svg, f"{quality} by bits per pixel"), title + means)
    yield "</div>"


def _crops(path: str, image: Measurement, names: list[str]) -> Iterator[str]:
    if (detail := image.detail) is None or image.crop is None:
        return
    crops = {codec: r.crop for codec, r in enumerate(image.results) if r.crop is not None}
    maps, scale = error_maps(image.crop, list(crops.values()))
    height, width, _ = image.crop.shape
    yield f"<h3>{_text(path)}</h3>"
    yield (
        f"<p>{width}×{height} pixels at x = {detail.columns.start}, y = {detail.rows.start}. "
        f"Errors run from black, for none, to pale yellow, for {scale} or more.</p>"
    )
    yield '<div class="crops">'
    yield _figure(_png(detail.view.rgb(image.crop), "the original"), "original")
    for (codec, crop), errors in zip(crops.items(), maps, strict=True):
        heat = matplotlib.colormaps["inferno"](detail.view.turned(errors), bytes=True)[..., :3]
        pictures = _png(detail.view.rgb(crop), "the decoded crop") + _png(heat, "its error")
        yield _figure(pictures, f"{names[codec]}: {cell_text(cell_of([image], codec))}")
    yield "</div>"


def _figure(content: str, caption: str) -> str:
    return f"<figure>{content}<figcaption>{_text(caption)}</figcaption></figure>"


def _png(pixels: np.ndarray, description: str) -> str:
    to_image(pixels).save(png := io.BytesIO(), "PNG")
    return _image("png", png.getvalue(), description)


def _image(kind: str, data: bytes, description: str) -> str:
    encoded = base64.b64encode(data).decode()
    return f'<img alt="{description}" src="data:image/{kind};base64,{encoded}">'


def _text(text: str) -> str:
    return html.escape(printable(text))
