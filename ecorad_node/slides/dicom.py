"""Gives a slide's nuclei and regions their DICOM codes."""

from pathlib import Path

import numpy as np
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from dicom_io.reports.content import Algorithm, derived_uid
from dicom_io.slide_results import Finding, Polygons, write_annotations, write_segmentation
from dicom_io.slides import Level
from ecorad_node.software import SOFTWARE
from pathology import Detector, Kind, SlideAnalysis, grid, palette
from pathology.reference import measuring_definition

SEGMENTATION_UM = 16
NUCLEUS = Code("84640000", "SCT", "Nucleus")
STRUCTURE = Code("91723000", "SCT", "Anatomical Structure")
ABNORMAL = Code("49755003", "SCT", "Morphologically Abnormal Structure")
TISSUE = codes.SCT.Tissue
BED = Finding("Tumour bed", ABNORMAL, codes.SCT.Neoplasm, palette.RED)
MARGIN = Finding("Invasive margin", TISSUE, TISSUE, palette.MARGIN_COLOUR)


def write_dicom(folder: Path, level: Level, found: SlideAnalysis, detector: Detector) -> None:
    """Write `nuclei.dcm` and `bed.dcm`. With nothing to show, a file is removed instead."""
    version = measuring_definition()
    by = Algorithm(f"EcoRad slide analysis, {detector}", version, derived_uid(detector, version))
    folder.mkdir(exist_ok=True)
    nuclei, bed = folder / "nuclei.dcm", folder / "bed.dcm"
    nuclei.unlink(missing_ok=True)
    bed.unlink(missing_ok=True)
    cells = found.nuclei
    owners = cells.kind.repeat(cells.corner_counts)
    groups = [
        Polygons(
            Finding(f"{kind.name.lower()} nuclei", STRUCTURE, NUCLEUS, palette.KIND_COLOURS[kind]),
            cells.corners_um[owners == kind],
            cells.corner_counts[cells.kind == kind],
        )
        for kind in map(Kind, np.unique(cells.kind))
    ]
    if groups:
        write_annotations(nuclei, level, groups, SOFTWARE, by)
    rows, columns = grid.grid_shape(found.extent_um, SEGMENTATION_UM)
    regions = [
        (finding, grid.enlarged(mask, grid.WINDOW_UM // SEGMENTATION_UM)[:rows, :columns])
        for finding, mask in ((BED, found.regions.bed), (MARGIN, found.regions.margin))
        if mask.any()
    ]
    if regions:
        write_segmentation(bed, level, regions, SEGMENTATION_UM, SOFTWARE, by)
