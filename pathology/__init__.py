"""From pixels with a scale to nuclei and their spatial features."""

from pathology.analysis import SlideAnalysis, analyse
from pathology.files import open_file
from pathology.morisita import Morisita, Square, morisita
from pathology.nuclei import Kind, Nuclei, network_checksum
from pathology.slide import COARSEST_UM, Slide, SlideError, Stain, stain_named

__all__ = [
    "COARSEST_UM",
    "Kind",
    "Morisita",
    "Nuclei",
    "Slide",
    "SlideAnalysis",
    "SlideError",
    "Square",
    "Stain",
    "analyse",
    "morisita",
    "network_checksum",
    "open_file",
    "stain_named",
]
