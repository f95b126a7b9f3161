"""Make the files of tests/golden/ that are missing, or those named.

A golden file stands for the files that users hold, so it is replaced only with --force. Models are
made once and then kept.
"""

import argparse
import hashlib
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import imgcomp
from imgcomp.api.container import Container
from imgcomp.channels import usual_channels
from imgcomp.coders.mixture.encoder.picture_encoder import EFFORTS
from imgcomp.coders.mixture.encoder.stripe_encoder import Choices, StripeEncoder
from imgcomp.coders.mixture.header import (
    Layer,
    LayerHeader,
    setting_for,
    switch_shape,
    write_layers,
)
from imgcomp.coders.mixture.schedule import stripes_of
from imgcomp.coders.mixture.weights import Mixture
from imgcomp.formats.builtin import FIRST_MIXTURE, builtin_model
from imgcomp.formats.container import Section, read_container, write_container
from imgcomp.formats.fields import BitWriter, ByteReader, join_parts, varint
from imgcomp.formats.grid import Grid
from imgcomp.formats.layout import Layout, write_layout
from imgcomp.formats.model import Model, load_model
from imgcomp.formats.pack.details import Details, Traits
from imgcomp.formats.pack.framing import Catalogue
from imgcomp.formats.pack.records import Kind, Record, file_record, image_record
from imgcomp.formats.pack.writer import PackWriter
from imgcomp.formats.tiles import Head, TileWriter, join_run, read_tiles
from imgcomp.options import EncodeOptions
from imgcomp.pipeline.lossy_tiles import LossyTiles
from imgcomp.pipeline.registry import coder_for
from imgcomp.pipeline.seams import Smoothing
from imgcomp.primitives.picture import new_picture
from imgcomp.training.mixture.trainable import TrainableMixture, with_classes
from imgcomp.training.mixture.weight_scales import to_floats

ROOT = Path(__file__).parents[1]
GOLDEN = ROOT / "tests" / "golden"
MANIFEST = GOLDEN / "manifest.json"
LOSSY_MODE = 1

Made = tuple[bytes, str | None]  # a file, and the name of the model that it needs


def crop(name: str, height: int, width: int) -> np.ndarray:
    """From a busy part of a photograph, which repeats if it is too small."""
    pixels = np.asarray(Image.open(ROOT / "sample_images" / f"{name}.png"))
    rows, columns = np.arange(100, 100 + height), np.arange(170, 170 + width)
    return pixels.take(rows, axis=0, mode="wrap").take(columns, axis=1, mode="wrap")


def deep(pixels: np.ndarray, gain: int, offset: int = 0) -> np.ndarray:
    noise = np.random.default_rng(0).integers(gain, size=pixels.shape)
    return (pixels.astype(int) * gain + noise + offset).astype(
        np.int16 if offset < 0 else np.uint16
    )


def with_hot_pixels(pixels: np.ndarray) -> np.ndarray:
    pixels[3, 5] = pixels[20, 11] = np.iinfo(pixels.dtype).max
    return pixels


def block_model(method: str, **options: Any) -> Model:
    return imgcomp.train(crop("astronaut", 256, 256), method=method, **options)


def small_mixture(classes: int, positions: int, *, grey: bool) -> Model:
    parts = with_classes(
        to_floats(builtin_model(FIRST_MIXTURE).arrays), np.arange(classes) * 7, positions
    )
    for role in ("lead", "follower"):
        parts[f"{role}_restorer"] = {k: v[:2] for k, v in parts[f"{role}_restorer"].items()}
    return TrainableMixture(
        {k: v for k, v in parts.items() if not (grey and "follower" in k)}
    ).model()


MODELS: dict[str, Callable[[], Model]] = {
    "basis": partial(block_model, "pca"),
    "basis_5": partial(block_model, "gha", block_size=5, components=11),
    "network": partial(block_model, "autoencoder", block_size=4, components=10),
    "codebook": partial(block_model, "kmeans", block_size=4, codebook_size=12),
    "mixture": partial(small_mixture, 5, 2, grey=False),
    "mixture_grey": partial(small_mixture, 2, 3, grey=True),
}


def frozen_model(name: str) -> Model:
    if not (path := GOLDEN / f"{name}.imgm").exists():
        MODELS[name]().save(path)
    return imgcomp.load_model(path)


def encoded(pixels: np.ndarray, model: str | None = None, **options: Any) -> Made:
    return imgcomp.encode(pixels, frozen_model(model) if model else None, **options), model


def layered(pixels: np.ndarray, layers: list[Layer]) -> Made:
    """Layers and switches that the format allows, whether or not the encoder would choose them."""
    model, picture, header = frozen_model("mixture"), new_picture(pixels), BitWriter()
    random, stripes = np.random.default_rng(0), StripeEncoder(model, Mixture(model))
    headers, parts = [], []
    for index, layer in enumerate(layers):
        setting = setting_for(layer, layers[:index], picture.colour.offsets(pixels.dtype))
        shape = switch_shape(layer, *pixels.shape[:2])
        headers.append(LayerHeader(setting, np.indices(shape).sum(axis=0) % 3 != 1))
        shrunk = pixels[:: 1 << layer.scale_bits, :: 1 << layer.scale_bits]
        for rows in stripes_of(len(shrunk)):
            planes = picture.colour.to_planes(shrunk[rows], 8)[list(layer.planes)]
            planes //= 8 if setting.is_correction else 1
            areas = random.integers(-15, 16, shrunk[rows][::16, ::16, 0].shape)
            parts.append(stripes.encode(planes, setting, Choices(EFFORTS[2].blocks, areas)).data)
    header.put(LOSSY_MODE, 2)
    picture.colour.write(header, pixels.dtype)
    write_layers(header, headers, 3)
    layout = write_layout(Layout(pixels.shape, pixels.dtype), model.id)
    page = varint(3) + header.to_bytes() + join_parts(parts)
    return write_container({Section.PIXELS: layout + page}), "mixture"


def tiled(grid: Grid, tiles: list[bytes | None], head: Head, *, is_indexed: bool) -> bytes:
    writer = TileWriter(grid, is_indexed=is_indexed)
    writer.extend(tiles)
    return write_container({Section.PIXELS: writer.section(head), Section.SOURCE: b"\0"})


def of_frozen_pages(name: str, shape: tuple[int, ...], run: int, *, is_indexed: bool) -> Made:
    """Every tile repeats the one page of another golden file. With an index, the third is lost."""
    page = Container.from_bytes((GOLDEN / f"{name}.imgc").read_bytes()).tiles
    layout = page.head.grid.layout
    grid = Grid(Layout(shape, layout.dtype), run, layout.height, layout.width)
    counts = [grid.box(number).shape[0] for number in range(grid.tile_count)]
    tiles: list[bytes | None] = [join_run([1] * n, [page[0]] * n) for n in counts]
    if is_indexed:
        tiles[2] = None
    head = Head(grid, None, page.bound, has_losses=is_indexed)
    return tiled(grid, tiles, head, is_indexed=is_indexed), None


def lossy_tiles(pixels: np.ndarray, nodata: int | None = None) -> Made:
    """Of 16×24 pixels. Only their smoothing knows of `nodata`."""
    model, layout = frozen_model("mixture"), Layout(pixels.shape, pixels.dtype)
    grid, tiles = Grid(layout, 1, 16, 24), []
    encoder = LossyTiles(pixels, grid, usual_channels(layout.channels), coder_for(model), 1)
    for tile in read_tiles(encoder.encode(2600, EncodeOptions(quality=30))):
        smoothing = Smoothing.read(reader := ByteReader(tile), layout.channels, layout.dtype)
        tiles.append(smoothing._replace(nodata=nodata).to_bytes(layout.dtype) + reader.rest())
    return tiled(grid, tiles, Head(grid, model.id, None), is_indexed=True), "mixture"


def stored(name: str) -> Made:
    samples = crop(name, 9, 14)
    return write_container({Section.STORED: b"P6 14 9 255\n" + samples.tobytes()}), None


def recipes() -> dict[str, Callable[[], Made]]:
    colour, grey = crop("astronaut", 27, 43), crop("camera", 35, 29)
    large, tall = crop("coffee", 67, 75), crop("astronaut", 1035, 11)
    smooth = np.asarray(Image.fromarray(crop("chelsea", 14, 15)).resize((105, 99)))
    with_alpha = np.dstack([colour, crop("camera", 27, 43)])
    bands = deep(np.dstack([colour, crop("coffee", 27, 43)])[:17, :19, :5], 12)
    pages = deep(np.stack([grey, crop("grass", 35, 29), grey // 9])[:, :18, :18, None], 9, -1000)
    return {
        "basis_colour": partial(encoded, large, "basis"),
        "basis_fixed_rate": partial(encoded, colour, "basis", fixed_rate=True),
        "basis_odd_block": partial(encoded, grey, "basis_5"),
        "basis_uint16": partial(encoded, deep(colour, 256), "basis", quality=100),
        "basis_stripes": partial(encoded, crop("camera", 67, 8200), "basis", quality=0),
        "network_colour": partial(encoded, colour, "network"),
        "network_fixed_rate": partial(encoded, grey, "network", fixed_rate=True),
        "network_int16": partial(encoded, deep(grey, 40, -9000), "network", quality=60),
        "codebook_colour": partial(encoded, colour, "codebook"),
        "codebook_fixed_rate": partial(encoded, colour, "codebook", fixed_rate=True),
        "codebook_uint16": partial(encoded, deep(grey, 4), "codebook", quality=50),
        "embedded_model": partial(encoded, grey, method="som", block_size=6, codebook_size=4),
        "mixture_colour": partial(encoded, large, "mixture"),
        "mixture_grey": partial(encoded, grey, "mixture", quality=100, effort=1),
        "mixture_alpha": partial(encoded, with_alpha, "mixture"),
        "mixture_bands": partial(encoded, bands, "mixture", quality=100),
        "mixture_pages": partial(encoded, pages, "mixture", quality=50),
        "mixture_hot_pixels": partial(
            encoded, with_hot_pixels(deep(grey, 3, -300)), "mixture", quality=70
        ),
        "mixture_halved": partial(encoded, smooth, "mixture", quality=30),
        "mixture_perceptual": partial(encoded, large, "mixture", tune="perceptual"),
        "mixture_grey_model": partial(encoded, colour, "mixture_grey"),
        "mixture_stripes": partial(encoded, tall, "mixture", quality=30),
        "mixture_corrections": partial(
            layered,
            crop("coffee", 21, 139),
            [
                Layer(2100, (0, 1, 2), 0, -9, 3, True),
                Layer(1800, (0, 1, 2), 2),
                Layer(1500, (2,), 3),
            ],
        ),
        "mixture_split_planes": partial(
            layered, tall[:, :7], [Layer(2300, (0,), weighting=1), Layer(2000, (1, 2), 1, 5)]
        ),
        "builtin": partial(encoded, crop("astronaut", 43, 51)),
        "masked_bounded": partial(encoded, crop("camera", 30, 40), max_error=3, nodata=29),
        "masked_lossy": partial(
            encoded, np.triu(np.where(grey < 128, 1, grey)), quality=40, nodata=0
        ),
        "tiles_listed": partial(
            of_frozen_pages, "bounded_error", (4, 16, 20, 4), 3, is_indexed=False
        ),
        "tiles_repaired": partial(
            of_frozen_pages, "bounded_colour", (40, 48, 3), 1, is_indexed=True
        ),
        "tiles_lossy": partial(lossy_tiles, crop("astronaut", 34, 51) // 4, 40),
        "tiles_lossy_int16": partial(lossy_tiles, deep(grey[..., None], 40, -9000)),
        "stored": partial(stored, "chelsea"),
    }


def freeze(name: str, data: bytes, model: str | None) -> dict[str, Any]:
    pixels = imgcomp.decode(data, frozen_model(model) if model else None)
    (GOLDEN / f"{name}.imgc").write_bytes(data)
    samples = pixels.astype(pixels.dtype.newbyteorder("<")).tobytes()
    described = f"{pixels.dtype} {'x'.join(map(str, pixels.shape))}"
    return {"model": model, "pixels": f"{described} {hashlib.sha256(samples).hexdigest()}"}


def make_pack(path: Path) -> None:
    """Of frozen containers, with every bit of a record's form that they can show.

    `collection.imgp` is of version 1, which only release 0.1.0 writes.
    """
    manifest = json.loads(MANIFEST.read_text())
    names = ["basis_odd_block", "codebook_colour", "bounded_colour", "embedded_model"]
    used = [load_model(GOLDEN / f"{manifest[name]['model']}.imgm") for name in names[:2]]
    records = {"empty": Record(Kind.FOLDER), "labels.txt": file_record(b"cat\n" * 50)}
    for error, name in enumerate(names):
        sections = read_container((GOLDEN / f"{name}.imgc").read_bytes())
        fingerprint = {Section.FINGERPRINT: b"source" + varint(1000) * (error % 2)}
        records[f"images/{name}"] = image_record({**sections, **fingerprint}, used[0].id)
    stored = {Section.STORED: b"dog", Section.SOURCE: b""}
    records["images/stored"] = image_record(stored)
    traits = Traits(b"a recipe", 0o640, (0o755, 0o700))
    details = [Details(), Details(Traits(mode=0o600, folder_modes=(0o755,)), -1)]
    details += [Details(traits, 1_800_000_000_123_456_789 - 7 * step) for step in range(5)]
    models = {model.id: model.to_bytes() for model in used}
    catalogue, count = Catalogue.of(used[0].id, zip(records, details, strict=True), models)
    with path.open("xb") as file:
        writer = PackWriter(file.write, catalogue, count)
        for record in records.values():
            writer.add(record)
        writer.finish()


def make_pack_with_links(path: Path) -> None:
    """An image and two carried files, each with a duplicate; one link's head takes two bytes."""
    image = image_record(read_container((GOLDEN / "bounded_colour.imgc").read_bytes()))
    kinds = {"image": image, "labels": file_record(b"cat\n" * 50), "note": file_record(b"a dog")}
    records = {**kinds, "failed": Record(Kind.ABSENT)}
    records |= {f"{number}.cls": file_record(b"7") for number in range(12)}
    records |= {f"again/{name}": record for name, record in reversed(kinds.items())}
    catalogue, count = Catalogue.of(builtin_model().id, ((n, Details()) for n in records), {})
    with path.open("xb") as file:
        writer = PackWriter(file.write, catalogue, count)
        for record in records.values():
            writer.add(record)
        writer.finish()


def main() -> None:
    parser, known = argparse.ArgumentParser(description=__doc__), recipes()
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--force", action="store_true", help="replace the named files")
    arguments = parser.parse_args()
    frozen = {path.stem for path in GOLDEN.glob("*.imgc")}
    if unknown := set(arguments.names) - known.keys():
        parser.error(f"there is no recipe for {min(unknown)}")
    if (kept := frozen.intersection(arguments.names)) and not arguments.force:
        parser.error(f"{min(kept)} is frozen; --force replaces it")
    manifest = json.loads(MANIFEST.read_text())
    for name in arguments.names or sorted(known.keys() - frozen):
        manifest[name] = freeze(name, *known[name]())
        MANIFEST.write_text(json.dumps(manifest, indent=2, sort_keys=True) + "\n")
        print(f"made {name}")
    if not (named := GOLDEN / "named_builtin.imgm").exists():
        builtin = builtin_model(FIRST_MIXTURE)
        Model(builtin.method, builtin.kind, builtin.arrays, {"gain": 0.0}).save(named)
    if not (pack := GOLDEN / "collection_2.imgp").exists():
        make_pack(pack)
    if not (pack := GOLDEN / "duplicates.imgp").exists():
        make_pack_with_links(pack)


if __name__ == "__main__":
    main()
