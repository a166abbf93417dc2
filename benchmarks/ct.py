"""CT features beside mclust and pyradiomics."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import ecorad
from benchmarks.figures import Figure
from benchmarks.inputs import colon
from benchmarks.timing import ECORAD, output, peak_mb, seconds
from ecorad.definitions import SIGMAS
from ecorad.filters import filtered
from ecorad.squares import measure_squares

HERE = Path(__file__).parent
RUNS_OF_R = {"small": 3, "large": 1}


def mclust(
    image: sitk.Image, mask: sitk.Image, scratch: Path, runs: int
) -> tuple[float, list[int]]:
    """Hand R the values of placement (0, 0). It is timed on the clustering alone."""
    hu, inside = (sitk.GetArrayFromImage(sitk.DICOMOrient(x, "RAS")) for x in (image, mask))
    outlined = inside.any(axis=(1, 2))
    with (scratch / "values.txt").open("w") as file:
        for sigma in SIGMAS.values():
            planes = filtered(hu[outlined].astype(float), sigma)
            np.savetxt(file, measure_squares(planes, inside[outlined] > 0, 4, 0, 0), "%.2f")
    taken, *k = output("Rscript", HERE / "mclust.R", scratch / "values.txt", runs).split()
    return float(taken), [int(each) for each in k]


def beside_mclust(data: Path, scratch: Path) -> Iterator[Figure]:
    for size, runs in RUNS_OF_R.items():
        image, mask = colon(data, size)
        first = ecorad.extract(image, mask).placements[0]
        name = f"{max(first.squares.values()):,} squares"
        ours = seconds(partial(ecorad.extract, image, mask))
        theirs, k = mclust(image, mask, scratch, runs)
        yield Figure(f"{name}, mclust, 1 placement", theirs, "s")
        yield Figure(f"{name}, extract, 16 placements", ours, "s")
        yield Figure(f"{name}, beside mclust", theirs / (ours / 16), "times as fast", least=100)
        equal = np.equal(k, list(first.k.values())).sum()
        yield Figure(f"{name}, K equal to mclust's", equal, "of 45", least=45)
        sitk.WriteImage(mask, scratch / "mask.nii.gz")
        command = (*ECORAD, "ct", data / "ct/colon/ct", scratch / "mask.nii.gz")
        yield Figure(f"{name}, ecorad ct's memory", peak_mb(*command), "MB", most=1000)
        yield Figure(f"{name}, ecorad ct", seconds(partial(output, *command), 3), "s")


def beside_pyradiomics(python: str, data: Path, scratch: Path) -> Iterator[Figure]:
    """Whole processes, for one placement at about 1,400 squares."""
    files = (data / "ct/colon/ct", scratch / "mask.nii.gz")
    sitk.WriteImage(colon(data, "medium")[1], files[1])
    ours = seconds(partial(output, *ECORAD, "ct", *files, "--placements", 1), 3)
    theirs = seconds(partial(output, python, HERE / "pyradiomics_peer.py", *files), 1)
    yield Figure("pyradiomics with scikit-learn", theirs, "s")
    yield Figure("ecorad ct --placements 1", ours, "s")
    yield Figure("ecorad ct beside pyradiomics", theirs / ours, "times as fast", least=10)
