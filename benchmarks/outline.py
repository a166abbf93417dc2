"""Draft outlines beside their peers: python -m benchmarks.outline DATA PART... [--sam MODEL]."""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import ecorad
from benchmarks.figures import Figure
from benchmarks.outline_cases import SITES, TUMOURS, Case, inserted, tumour
from benchmarks.outline_peers import cut_ellipsoid, ellipsoid, walker
from nomogram.model_file import load_model

Approaches = dict[str, Callable[..., sitk.Image]]
DRAWS = 10
SIGNATURE_DRAWS = 5
LESION_SEEDS = range(100, 110)  # the draft's constants were chosen on seeds 0 to 17


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def tumours(cases: list[Case], approaches: Approaches) -> None:
    """Dice over the draws of the line: its mean and range, and its mean on the line's slice."""
    row("Approach", *(case.name for case in cases), "Mean", "Line's slice", "CPU, first draw")
    for name, approach in approaches.items():
        found = np.empty((3, len(cases), DRAWS))
        for index, seed in np.ndindex(found.shape[1:]):
            case = cases[index]
            ends = case.line(seed).tolist()
            started = time.process_time()
            outline = approach(case.image, *ends)
            taken = time.process_time() - started
            z = case.image.TransformPhysicalPointToIndex(ends[0])[2]
            found[:, index, seed] = case.dice(outline), case.dice(outline, z), taken
        dice, on_slice, seconds = found
        each = (f"{x.mean():.2f} ({x.min():.2f} to {x.max():.2f})" for x in dice)
        means = (f"{x.mean():.3f}" for x in (dice, on_slice))
        row(name, *each, *means, f"{seconds[:, 0].mean():.2f} s")


def accuracy(data: Path, _: Path) -> Iterator[Figure]:
    """The draft's row of `tumours`."""
    found = []
    for case in (tumour(data, name) for name in TUMOURS):
        drafts = (ecorad.draft(case.image, *case.line(seed).tolist()) for seed in range(DRAWS))
        found.append(float(np.mean([case.dice(each) for each in drafts])))
        yield Figure(f"Dice on {case.name}", found[-1])
    yield Figure("Mean Dice", float(np.mean(found)), least=0.7)


def lesions(scan: sitk.Image, approaches: Approaches) -> None:
    cases = [inserted(scan, site, seed) for site in SITES for seed in LESION_SEEDS]
    row("Approach", *SITES, "Mean", "Lowest")
    for name, approach in approaches.items():
        dice = [case.dice(approach(case.image, *case.line(i))) for i, case in enumerate(cases)]
        figures = *np.reshape(dice, (len(SITES), -1)).mean(axis=1), np.mean(dice), min(dice)
        row(name, *(f"{each:.2f}" for each in figures))


def signatures(cases: list[Case]) -> None:
    """The bundled model's signature, in log hazard, from the draft less that from the reference."""
    signature = load_model().signatures["ecorad"]

    def score(image: sitk.Image, outline: sitk.Image) -> float:
        k = ecorad.extract(image, outline).k
        return float(np.dot(signature.coefficients, [k[name] for name in signature.features]))

    row("Case", "Draft's volume over the reference's", "Difference", "Range", "Mean absolute")
    for case in cases:
        drafts = [ecorad.draft(case.image, *case.line(seed)) for seed in range(SIGNATURE_DRAWS)]
        gaps = np.array([score(case.image, x) for x in drafts]) - score(case.image, case.reference)
        sizes = [sitk.GetArrayViewFromImage(x).sum() for x in (case.reference, *drafts)]
        row(
            case.name,
            f"{np.mean(sizes[1:]) / sizes[0]:.2f}",
            f"{gaps.mean():+.2f}",
            f"{gaps.min():+.2f} to {gaps.max():+.2f}",
            f"{np.abs(gaps).mean():.2f}",
        )


def large_scan() -> None:
    """Balls in 512 × 512 × 800 voxels of 0.7 × 0.7 × 0.6 mm."""
    noise = np.random.default_rng(0).normal(0, 20, (16, 512, 512)).astype(np.int16)
    squared_mm = ((np.indices((512, 512)) - 256) ** 2).sum(axis=0) * 0.7**2
    row("Diameter", "CPU")
    for radius in (10, 25, 75):
        hu = np.tile(noise - 90, (50, 1, 1))
        for z, plane in enumerate(hu):
            plane[squared_mm < radius**2 - (0.6 * (z - 400)) ** 2] += 150
        image = sitk.GetImageFromArray(hu)
        image.SetSpacing((0.7, 0.7, 0.6))
        started = time.process_time()
        ecorad.draft(image, (179.2 - radius, 179.2, 240), (179.2 + radius, 179.2, 240))
        row(f"{2 * radius} mm", f"{time.process_time() - started:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="+", choices=["tumours", "lesions", "signatures", "large"])
    parser.add_argument("--sam", help="score this model alone, as facebook/sam2.1-hiera-tiny")
    parser.add_argument("--views", type=float, default=2, help="SAM's slices for each half line")
    parser.add_argument("--side", type=int, default=1024, help="SAM's input, in pixels")
    options = parser.parse_args()
    approaches: Approaches = {
        "Draft": ecorad.draft,
        "Random walker": walker,
        "Cut ellipsoid": cut_ellipsoid,
        "Ellipsoid": ellipsoid,
    }
    if options.sam:
        from benchmarks.outline_sam import Sam

        approaches = {options.sam: Sam(options.sam, options.views, options.side)}
    cases = [tumour(options.data, name) for name in TUMOURS]
    ecorad.draft(cases[0].image, *cases[0].line())  # loads the libraries ahead of the clocks
    parts: dict[str, Callable[[], None]] = {
        "tumours": partial(tumours, cases, approaches),
        "lesions": partial(lesions, cases[0].image, approaches),
        "signatures": partial(signatures, cases),
        "large": large_scan,
    }
    for part in options.parts:
        parts[part]()


if __name__ == "__main__":
    main()
