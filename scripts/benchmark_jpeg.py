"""Keep a folder of JPEG files exactly, beside Lepton and JPEG XL, on one thread in one process."""

import argparse
from pathlib import Path

import numpy as np

import imgcomp
from imgcomp.analysis.evaluation.repacking import installed_repackers, own_repacker, peer_repacker
from imgcomp.images import format_of_extension
from imgcomp.options import DEFAULT_MAX_PIXELS, EncodeOptions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--train", type=Path, metavar="FOLDER", help="also adapt to these files")
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.iterdir())
    files = [path.read_bytes() for path in paths if format_of_extension(path.suffix) == "jpeg"]
    settings = {f"effort {effort}": (None, effort) for effort in range(1, 6)}
    if arguments.train:
        settings["trained"] = imgcomp.train(arguments.train, lossless=True), None
    codecs = {name: peer_repacker(name) for name in installed_repackers()}
    for name, (model, effort) in settings.items():
        codecs[name] = own_repacker(model, EncodeOptions(effort=effort), DEFAULT_MAX_PIXELS)

    for codec in codecs.values():  # loads the kernels
        for file in files[:: len(files) // 8 + 1]:
            codec.measure(file)
    points = [[codec.measure(file) for codec in codecs.values()] for file in files]
    sources = np.array(list(map(len, files)))
    print("codec | mean saving | least saving | encoding | decoding")
    for name, column in zip(codecs, zip(*points, strict=True), strict=True):
        savings = 1 - np.array([point.bytes for point in column]) / sources
        seconds = np.array([(point.encode_seconds, point.decode_seconds) for point in column])
        speeds = sources[seconds[:, 0] > 0].sum() / seconds.sum(axis=0) / 1e6
        rates = " | ".join(f"{speed:.1f} MB/s" for speed in speeds)
        print(f"{name} | {savings.mean():.1%} | {savings.min():.1%} | {rates}")


if __name__ == "__main__":
    main()
