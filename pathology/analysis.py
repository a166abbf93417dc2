"""One slide, from its pixels to its tissue, tumour bed and nuclei."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pathology import artefacts, bed, grid
from pathology.bed import Regions
from pathology.cells import Cells
from pathology.outline import Polygon, outline_mask
from pathology.slide import Mask, Points, Rgb, Slide, SlideError, Stain, check_scale, extent_um
from pathology.survey import Detector, Options, Survey
from pathology.tessellation import SQUARE_UM, bed_squares
from pathology.tiling import Progress
from pathology.tissue import SOLID, Tissue, decide

MOST_BROWN_ON_HE = 0.02
LEAST_PINK_ON_HE = 0.01
MOST_PINK_ON_IHC = 0.15
LEAST_BROWN_ON_IHC = 0.001
NOTABLE_ARTEFACT_SHARE = 0.1


@dataclass(frozen=True)
class SlideAnalysis:
    """The maps have a value for each window, and `nuclei` are those of the `searched` ones.

    A slide with a reason in `unusable` gives no feature.
    """

    stain: Stain
    extent_um: Points
    thumbnail: Rgb
    tissue: NDArray[np.uint8]
    artefacts: NDArray[np.uint8]
    regions: Regions
    searched: Mask
    nuclei: Cells
    notes: tuple[str, ...]
    unusable: str | None


def analyse(
    slide: Slide,
    stain: Stain,
    progress: Progress | None = None,
    *,
    outline: Sequence[Polygon] | None = None,
    options: Options | None = None,
) -> SlideAnalysis:
    """Map the tissue, draw the bed unless an `outline` gives it, and find the nuclei it needs."""
    check_scale(slide)
    options = options or Options()
    if options.detector is Detector.CLASSICAL and stain is Stain.HE:
        raise SlideError(f"{slide.name}: the classical detector is for CD3 and CD8, not H&E.")
    drawn = None if outline is None else outline_mask(outline, slide)
    survey = Survey(slide, stain, options, progress)
    survey.map_tissue()
    tissue = decide(survey.probabilities)
    spoiled = artefacts.find(survey.signs, tissue)
    tissue[spoiled > 0] = Tissue.ARTEFACT
    solid, notes = np.isin(tissue, SOLID), []

    if outline and drawn is not None:
        regions = bed.within_outline(drawn, tissue)
        labels = ", ".join(sorted({each.label or "unlabelled" for each in outline}))
        notes.append(f"The tumour bed is the outline that was given: {labels[:200]}.")
    else:
        nests = bed.nests_by_tissue(tissue, survey.nuclei(tissue == Tissue.TUMOUR))
        regions = bed.around_nests(nests, tissue)
        # The classical detector calls half of any tissue tumour, so it cannot stand in.
        if stain is not Stain.HE and options.detector is Detector.NETWORK and not regions.bed.any():
            nests = bed.nests_by_nuclei(tissue, survey.nuclei(solid))
            regions = bed.around_nests(nests, tissue, bed.ALONE)
            if regions.bed.any():
                notes.append("The tumour bed rests on the nuclei alone. Check it on a picture.")

    pink = float(survey.signs["pink"][solid].mean()) if solid.any() else None
    # On H&E, phenotypes need all solid tissue. So does a stain that may not be H&E at all.
    throughout = stain is Stain.HE and (regions.bed.any() or (pink or 0) <= MOST_PINK_ON_IHC)
    needed = _needed(regions) | (solid if throughout else tissue == Tissue.TUMOUR)
    if options.every_nucleus:
        survey.search(needed)  # first and apart, or what lies around could change a needed nucleus
        survey.search(~needed)
    cells = survey.nuclei(needed)
    # Judged only where nuclei are sought in any case, so that no option changes the verdict.
    brown = cells.dab[(needed & (spoiled == 0))[grid.places(cells.xy_um)]]
    unusable = _wrong_stain(slide.name, stain, brown, pink)
    if not (unusable or regions.bed.any()):
        unusable = "No tumour bed was found."
    notes += _doubts(stain, brown, pink, tissue)
    return SlideAnalysis(
        stain=stain,
        extent_um=extent_um(slide),
        thumbnail=survey.thumbnail,
        tissue=tissue,
        artefacts=spoiled,
        regions=regions,
        searched=survey.searched,
        nuclei=cells,
        notes=tuple(notes),
        unusable=unusable,
    )


def _needed(regions: Regions) -> Mask:
    """The windows whose nuclei enter the index or a density."""
    rows, columns = regions.bed.shape
    squares = grid.enlarged(bed_squares(regions.bed), SQUARE_UM // grid.WINDOW_UM)
    return squares[:rows, :columns] | regions.bed | regions.margin


def _wrong_stain(name: str, stain: Stain, brown: Mask, pink: float | None) -> str | None:
    if stain is Stain.HE and brown.sum() > max(10, MOST_BROWN_ON_HE * len(brown)):
        raise SlideError(
            f"{name}: it was read as H&E, but {brown.mean():.0%} of its nuclei are "
            "stained brown, as in immunohistochemistry. Name its real stain."
        )
    if stain is not Stain.HE and pink and pink > MOST_PINK_ON_IHC:
        return f"The stain looks like H&E, not {stain.label}: {pink:.0%} of the tissue is pink."
    return None


def _doubts(stain: Stain, brown: Mask, pink: float | None, tissue: NDArray[np.uint8]) -> list[str]:
    notes = []
    if stain is Stain.HE and pink is not None and pink < LEAST_PINK_ON_HE:
        notes.append("The stain looks unlike H&E: there is next to no eosin.")
    if stain is not Stain.HE and brown.sum() < LEAST_BROWN_ON_IHC * len(brown):
        notes.append(f"The stain looks unlike {stain.label}: next to no cell is brown.")
    share = (tissue == Tissue.ARTEFACT).sum() / max(1, (tissue != Tissue.BACKGROUND).sum())
    if share >= NOTABLE_ARTEFACT_SHARE:
        notes.append(
            f"Pen marks, blur or folds spoil {share:.0%} of the tissue, which is left out."
        )
    return notes
