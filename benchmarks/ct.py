"""CT features beside mclust and pyradiomics: python -m benchmarks.ct DATA [--peer PYTHON]."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import ecorad
from benchmarks.inputs import SIZES, colon
from benchmarks.timing import ECORAD, output, peak_mb, seconds
from ecorad.definitions import SIGMAS
from ecorad.filters import filtered
from ecorad.squares import measure_squares

HERE = Path(__file__).parent


def mclust(image: sitk.Image, mask: sitk.Image, scratch: Path) -> tuple[float, list[int]]:
    """Hand R the values of placement (0, 0). It is timed on the clustering alone."""
    hu, inside = (sitk.GetArrayFromImage(sitk.DICOMOrient(x, "RAS")) for x in (image, mask))
    outlined = inside.any(axis=(1, 2))
    with (scratch / "values.txt").open("w") as file:
        for sigma in SIGMAS.values():
            planes = filtered(hu[outlined].astype(float), sigma)
            np.savetxt(file, measure_squares(planes, inside[outlined] > 0, 4, 0, 0), "%.2f")
    taken, *k = output("Rscript", HERE / "mclust.R", scratch / "values.txt").split()
    return float(taken), [int(each) for each in k]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer", type=Path, help="a Python with pyradiomics and scikit-learn")
    options = parser.parse_args()
    series = options.data / "ct/colon/ct"
    with tempfile.TemporaryDirectory() as scratch:
        print("| Squares | mclust | extract | Ratio | Equal K | ecorad ct | Peak memory |")
        for size in SIZES:
            image, mask = colon(options.data, size)
            first = ecorad.extract(image, mask).placements[0]
            ours = seconds(partial(ecorad.extract, image, mask))
            theirs, k = mclust(image, mask, Path(scratch))
            equal = np.equal(k, list(first.k.values())).sum()
            sitk.WriteImage(mask, Path(scratch, f"{size}.nii.gz"))
            command = (*ECORAD, "ct", series, Path(scratch, f"{size}.nii.gz"))
            print(
                f"| {max(first.squares.values()):,} | {theirs:.2f} s | {ours:.2f} s "
                f"| {theirs / (ours / 16):.0f} | {equal} of 45 "
                f"| {seconds(partial(output, *command)):.2f} s | {peak_mb(*command):.0f} MB |"
            )
        if options.peer:
            files = (series, Path(scratch, "medium.nii.gz"))
            ours = seconds(partial(output, *ECORAD, "ct", *files, "--placements", 1))
            theirs = seconds(partial(output, options.peer, HERE / "pyradiomics_peer.py", *files), 3)
            print(
                f"Whole process: peer {theirs:.1f} s, ours {ours:.2f} s, ratio {theirs / ours:.1f}"
            )


if __name__ == "__main__":
    main()
