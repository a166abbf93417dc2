"""One slide, from its pixels to the counts in its squares."""

from dataclasses import dataclass, replace

import numpy as np

from pathology.morisita import Square, bed_squares
from pathology.nuclei import Kind, Nuclei
from pathology.slide import Slide, SlideError, Stain, check_scale
from pathology.tiling import Progress, find_nuclei

MOST_BROWN_ON_HE = 0.02


@dataclass(frozen=True)
class SlideAnalysis:
    """Every nucleus in all tissue, and the squares that enter the Morisita-Horn index."""

    nuclei: Nuclei
    squares: tuple[Square, ...]


def analyse(slide: Slide, stain: Stain, progress: Progress | None = None) -> SlideAnalysis:
    """Find a slide's nuclei. On CD3 and CD8, `immune` means marked by DAB and nothing else."""
    check_scale(slide)
    nuclei = find_nuclei(slide, progress)
    if stain is not Stain.HE:
        unmarked = np.where(nuclei.kind == Kind.IMMUNE, Kind.STROMAL, nuclei.kind)
        nuclei = replace(nuclei, kind=np.where(nuclei.dab, Kind.IMMUNE, unmarked).astype(np.uint8))
    elif nuclei.dab.sum() > max(10, MOST_BROWN_ON_HE * len(nuclei.dab)):
        raise SlideError(
            f"{slide.name}: it was read as H&E, but {nuclei.dab.mean():.0%} of its nuclei are "
            "stained brown, as in immunohistochemistry. Name its real stain."
        )
    return SlideAnalysis(nuclei, bed_squares(nuclei.xy_um, nuclei.kind))
