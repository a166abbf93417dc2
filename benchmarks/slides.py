"""Slide analysis as a whole process: python -m benchmarks.slides DATA PART... [--peer PYTHON].

`speed` sets it beside HistomicsTK, which PYTHON must have. `size` runs a slide of 100,000 × 80,000
pixels. `invariance` alters a slide, and `classical` scores that detector on real CD3 and CD8.
"""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial.distance import cdist

import pathology
from benchmarks import sections
from benchmarks.figures import Figure
from benchmarks.timing import ECORAD, output, peak_mb
from pathology import Detector, Kind, Options, Picture, Stain

LARGE_PX = (100_000, 80_000)
# Each level's pixel, in pixels of 0.25 µm. Without a level of 0.5 µm the finest must be read.
PYRAMIDS = {"0.5 µm": (1, 2, 16), "0.25 µm": (1, 4, 16)}
LYON_UM, PAIRING_UM = 0.12, 4


def _run(folder: Path, stain: Stain, area_mm2: float, label: str) -> tuple[float, float]:
    started, used = time.perf_counter(), os.times()
    memory_mb = peak_mb(*ECORAD, "slide", folder, "--stain", stain, "--json")
    taken = time.perf_counter() - started
    cores = (sum(os.times()[2:4]) - sum(used[2:4])) / taken  # well under 2 on a busy machine
    print(
        f"{stain.label}, {area_mm2:.0f} mm², {label}: {taken:.1f} s, "
        f"{taken / area_mm2:.2f} s/mm², {memory_mb:.0f} MB, {cores:.2f} cores busy",
        flush=True,
    )
    return taken, memory_mb


def _peer_seconds(peer: str, picture: Image.Image, shrink: int, scratch: Path) -> float:
    """For a mm². The script resamples to 0.5 µm, so it is told that the picture has that."""
    picture.reduce(shrink).save(scratch / "peer.png")
    script = Path(__file__).with_name("histomics_peer.py")
    seconds = json.loads(output(peer, "-Wignore", script, scratch / "peer.png", 0.5))["seconds"]
    return seconds / (picture.width * picture.height * 0.00025**2)


def speed(data: Path, scratch: Path, peer: str | None) -> Iterator[Figure]:
    picture = Image.fromarray(sections.mosaic(data, Stain.HE)[:, :2048])
    theirs = {0.25 * x: _peer_seconds(peer, picture, x, scratch) for x in (1, 2)} if peer else {}
    for spacing_um, seconds in theirs.items():
        print(f"HistomicsTK at {spacing_um} µm, nuclei alone, on one core: {seconds:.1f} s/mm²")
    for stain, level in ((Stain.HE, "0.5 µm"), (Stain.HE, "0.25 µm"), (Stain.CD3, "0.5 µm")):
        folder, rgb = scratch / f"{stain} {level}", sections.mosaic(data, stain)
        area_mm2 = sections.whole_slide(folder, rgb, (30_000, 24_000), 20, PYRAMIDS[level])
        taken, _ = _run(folder, stain, area_mm2, f"read at {level}")
        yield Figure(name := f"{stain.label} read at {level}", taken / area_mm2, "s/mm²", most=1)
        for spacing_um, seconds in theirs.items():
            beside = f"{name}, beside HistomicsTK at {spacing_um} µm"
            yield Figure(beside, seconds * area_mm2 / taken, "times as fast", least=10)


def size(data: Path, scratch: Path) -> Iterator[Figure]:
    rgb, times = sections.mosaic(data, Stain.HE), []
    for wanted_mm2 in (20, 200):
        area_mm2 = sections.whole_slide(
            scratch / "a", rgb, LARGE_PX, wanted_mm2, PYRAMIDS["0.5 µm"]
        )
        taken, memory_mb = _run(scratch / "a", Stain.HE, area_mm2, "100,000 × 80,000 pixels")
        times.append(taken)
        yield Figure(f"Peak memory with {wanted_mm2} mm²", memory_mb, "MB", most=2000)
    yield Figure("Ten times the tissue", times[1] / times[0], "times as long", most=11)


def invariance(data: Path) -> Iterator[Figure]:
    reference = pathology.bundled_reference()
    for stain in (Stain.HE, Stain.CD3):
        found = []
        for name, picture in sections.alterations(sections.mosaic(data, stain)):
            summary = pathology.summarise(
                pathology.analyse(picture, stain), reference.intensity_ranges
            )
            found.append(pathology.morisita(summary.squares).value)
            print(f"{stain.label}, {name}: {found[-1]:.3f}")
        moves = np.abs(np.array(found, float) - np.array(found[0], float))
        yield Figure(f"{stain.label}, the index's largest move", moves.max(), most=0.05)


def classical(data: Path) -> Iterator[Figure]:
    """F1 for positive cells, with centres paired one to one."""
    paired = total = 0
    for path in sorted(data.glob("nuclei/cd3-lyon/*.jpg")):
        mask = np.asarray(Image.open(path.with_name(f"{path.stem}_mask.png")))
        ids, _ = ndimage.label(mask)
        centres = ndimage.center_of_mass(ids > 0, ids, np.unique(ids)[1:])
        true_um = (np.reshape(centres, (-1, 2))[:, ::-1] + 0.5) * LYON_UM
        picture = Picture(np.asarray(Image.open(path)), (LYON_UM, LYON_UM))
        options = Options(Detector.CLASSICAL, every_nucleus=True)
        cells = pathology.analyse(picture, Stain.CD3, options=options).nuclei
        close = cdist(true_um, cells.xy_um[cells.kind == Kind.IMMUNE]) <= PAIRING_UM
        paired += (maximum_bipartite_matching(csr_array(close)) >= 0).sum()
        total += sum(close.shape)
    yield Figure("F1", 2 * paired / total)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="+", choices=["speed", "size", "invariance", "classical"])
    parser.add_argument("--peer")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        parts = {
            "speed": lambda: speed(options.data, Path(scratch), options.peer),
            "size": lambda: size(options.data, Path(scratch)),
            "invariance": lambda: invariance(options.data),
            "classical": lambda: classical(options.data),
        }
        for part in options.parts:
            for figure in parts[part]():
                print(figure, flush=True)


if __name__ == "__main__":
    main()
