"""The benchmark's inputs, built from folders of PNG files."""

import io
import tarfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cached_property, partial
from itertools import cycle, islice
from pathlib import Path

import imagecodecs
import imageio.v3 as imageio
import numpy as np
import tifffile
from PIL import Image, ImageDraw

SAMPLES = Path(__file__).parents[1] / "sample_images"
_STACK_PAGES = 56
_THUMBNAIL_SIDE = 28


def png_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.png"))


class Inputs:
    """What is not given is made from the photographs."""

    def __init__(
        self,
        work: Path,
        methods: list[str],
        photos: Path,
        training: Path,
        thumbnails: Path | None,
        deep: Path | None,
        camera: Path | None,
    ) -> None:
        self.work, self.methods, self.photos, self.training = work, methods, photos, training
        self._thumbnails, self._deep, self._camera = thumbnails, deep, camera

    @cached_property
    def thumbnails(self) -> Path:
        if self._thumbnails is None:
            random, side = np.random.default_rng(0), _THUMBNAIL_SIDE
            for part, source in (("train", self.training), ("test", self.photos)):
                (folder := self.work / "thumbnails" / part).mkdir(parents=True)
                greys = [imageio.imread(path, mode="L") for path in png_files(source)]
                for index, grey in zip(range(1000), cycle(greys)):
                    top, left = random.integers(np.subtract(grey.shape, side))
                    Image.fromarray(grey[top:, left:][:side, :side]).save(folder / f"{index}.png")
        return self._thumbnails or self.work / "thumbnails"

    @cached_property
    def camera(self) -> Path:
        (folder := self.work / "camera").mkdir()
        for path in self._camera.rglob("camera*.jpg") if self._camera else ():
            (folder / path.name).write_bytes(path.read_bytes())
        for path in () if self._camera else png_files(self.photos):
            image = Image.open(path).convert("RGB").resize((2048, 1536))
            image.save(folder / f"{path.stem}.jpg", quality=92)
        return folder

    def many_thumbnails(self, count: int) -> Path:
        if not (folder := self.work / f"thumbnails-{count}").exists():
            folder.mkdir()
            for name, data in self._varied_thumbnails(count):
                (folder / name).write_bytes(data)
        return folder

    def tar_of_thumbnails(self, count: int) -> Path:
        with tarfile.open(path := self.work / f"thumbnails-{count}.tar", "w") as archive:
            for name, data in self._varied_thumbnails(count):
                (member := tarfile.TarInfo(name)).size = len(data)
                archive.addfile(member, io.BytesIO(data))
                archive.members.clear()  # a command's peak memory starts at its parent's
        return path

    def _varied_thumbnails(self, count: int) -> Iterator[tuple[str, bytes]]:
        """Repeats differ in a few lowest bits, since a pack keeps equal files once."""
        originals = list(map(imageio.imread, png_files(self.thumbnails / "test")[:count]))
        for index in range(count):
            repeat, number = divmod(index, len(originals))
            pixels = originals[number].copy()
            pixels[len(pixels) // 2, 6:22] ^= np.unpackbits(np.uint16([repeat]).view(np.uint8))
            yield f"{index:07}.png", imagecodecs.png_encode(pixels)

    def many_photos(self, count: int) -> Path:
        return self._repeated(png_files(self.photos), "photos", count)

    def many_camera_files(self, count: int) -> Path:
        return self._repeated(sorted(self.camera.iterdir()), "camera", count)

    def _repeated(self, sources: list[Path], name: str, count: int) -> Path:
        """Links. Each is still coded, though packed once."""
        if not (folder := self.work / f"{name}-{count}").exists():
            folder.mkdir()
            for index, source in zip(range(count), cycle(sources)):
                (folder / f"{index:07}{source.suffix}").symlink_to(source.resolve())
        return folder

    @cached_property
    def drawing(self) -> Path:
        picture = Image.new("RGB", (640, 480), "white")
        ImageDraw.Draw(picture).text((8, 8), Path(__file__).read_text("utf-8"), "navy")
        picture.save(path := self.work / "drawing.png")
        return path

    @cached_property
    def floats(self) -> Path:
        grey = imageio.imread(png_files(self.photos)[0], mode="F")
        np.save(path := self.work / "floats.npy", np.sqrt(grey))
        return path

    @cached_property
    def stack(self) -> Path:
        return self.stack_of(_STACK_PAGES)

    def stack_of(self, count: int) -> Path:
        if self._deep is None:
            greys = (imageio.imread(path, mode="L")[:256, :256] for path in png_files(self.photos))
            noise = np.random.default_rng(0).integers(16, size=(256, 256), dtype=np.uint16)
            pages = [grey * np.uint16(16) + noise for grey in greys]
        else:
            pages = [imageio.imread(path) for path in png_files(self._deep / "test")]
        path, shape = self.work / f"stack-{count}.tif", (count, *pages[0].shape)
        tifffile.imwrite(path, islice(cycle(pages), count), shape=shape, dtype=np.uint16)
        return path

    def mosaic(self, megapixels: int) -> Path:
        """A square of the photographs, side by side."""
        if not (path := self.work / f"mosaic-{megapixels}.png").exists():
            with ProcessPoolExecutor(1) as pool:  # a command's peak memory starts at its parent's
                pool.submit(_save_mosaic, self.photos, round(1000 * megapixels**0.5), path).result()
        return path

    def huge(self, name: str, scale: float) -> Path:
        """One of `HUGE`, with `scale` times its samples. The caller deletes it."""
        with ProcessPoolExecutor(1) as pool:
            pool.submit(HUGE[name], png_files(self.photos)[0], self.work / name, scale).result()
        return self.work / name


def _save_tiled(photo: Path, path: Path, scale: float, **options: object) -> None:
    """A gigapixel of colour."""
    tiles = round(128 * scale**0.5)
    crops = islice(_noisy_crops(imageio.imread(photo, mode="RGB"), 256, 4), tiles**2)
    shape = 256 * tiles, 256 * tiles, 3
    tifffile.imwrite(path, crops, shape=shape, dtype="u1", tile=(256, 256), bigtiff=True, **options)


def _save_stack(photo: Path, path: Path, scale: float) -> None:
    """4 GB, in pages of 1024×1024 samples of 12 bits."""
    grey = np.tile(imageio.imread(photo, mode="L"), (4, 4)) * np.uint16(16)
    shape = round(2000 * scale), 1024, 1024
    pages = islice(_noisy_crops(grey, 1024, 16), shape[0])
    if path.suffix == ".tif":
        tifffile.imwrite(path, pages, shape=shape, dtype="u2", bigtiff=True)
        return
    with path.open("wb") as file:
        header = {"descr": "<u2", "fortran_order": False, "shape": (*shape, 1)}
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(page.data for page in pages)


def _noisy_crops(picture: np.ndarray, side: int, levels: int) -> Iterator[np.ndarray]:
    """Without the noise they would repeat exactly, and be taken for graphics."""
    random = np.random.default_rng(0)
    while True:
        top, left = random.integers(np.subtract(picture.shape[:2], side - 1))
        crop = picture[top : top + side, left : left + side]
        yield crop ^ random.integers(levels, size=crop.shape, dtype=crop.dtype)


HUGE: dict[str, Callable[[Path, Path, float], None]] = {
    "tiled.tif": _save_tiled,
    "deflate.tif": partial(_save_tiled, compression="zlib", compressionargs={"level": 1}),
    "stack.tif": _save_stack,
    "stack.npy": _save_stack,
}


def _save_mosaic(photos: Path, side: int, path: Path) -> None:
    tiles = [imageio.imread(file, mode="RGB") for file in png_files(photos)]
    tile_side = min(min(tile.shape[:2]) for tile in tiles)
    square = Image.new("RGB", (side, side))
    corners = ((x, y) for y in range(0, side, tile_side) for x in range(0, side, tile_side))
    for corner, tile in zip(corners, cycle(tiles)):
        square.paste(Image.fromarray(tile[:tile_side, :tile_side]), corner)
    square.save(path, compress_level=1)
