"""From pixels with a scale to tissue, nuclei and their spatial features.

`analyse` reads a slide, `summarise` keeps its counts, and `pool` turns a patient's into features.
"""

import os

# Or ONNX Runtime, as it loads, stores an identifier and starts a thread that reports to its makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from pathology.analysis import SlideAnalysis, analyse
from pathology.cells import Cells
from pathology.features import IMMUNE_SCORE, StainFeatures, pool
from pathology.files import open_file
from pathology.morisita import Morisita, Square, morisita
from pathology.nuclei import Kind, Nuclei, network_checksum
from pathology.outline import Polygon
from pathology.reference import (
    Reference,
    bundled_reference,
    feature_definitions,
    fit_reference,
    load_reference,
)
from pathology.slide import (
    COARSEST_UM,
    Picture,
    PixelFrame,
    Slide,
    SlideError,
    Stain,
    stain_named,
)
from pathology.summary import Summary, summarise
from pathology.survey import Detector, Options
from pathology.tessellation import Tessellation
from pathology.tissue import Tissue, tissue_checksum

__all__ = [
    "COARSEST_UM",
    "IMMUNE_SCORE",
    "Cells",
    "Detector",
    "Kind",
    "Morisita",
    "Nuclei",
    "Options",
    "Picture",
    "PixelFrame",
    "Polygon",
    "Reference",
    "Slide",
    "SlideAnalysis",
    "SlideError",
    "Square",
    "Stain",
    "StainFeatures",
    "Summary",
    "Tessellation",
    "Tissue",
    "analyse",
    "bundled_reference",
    "feature_definitions",
    "fit_reference",
    "load_reference",
    "morisita",
    "network_checksum",
    "open_file",
    "pool",
    "stain_named",
    "summarise",
    "tissue_checksum",
]
