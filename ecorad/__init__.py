"""EcoRad features: how many Gaussian clusters the small squares of a tumour fall into."""

from ecorad.definitions import DEFINITION, FEATURE_NAMES, FeatureError, Features
from ecorad.drafting import draft
from ecorad.features import cluster_map, extract_arrays, load_kernels
from ecorad.images import extract

__all__ = [
    "DEFINITION",
    "FEATURE_NAMES",
    "FeatureError",
    "Features",
    "cluster_map",
    "draft",
    "extract",
    "extract_arrays",
    "load_kernels",
]
