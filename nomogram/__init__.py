"""From tables of patients to survival models and their predictions.

Fitting needs Numba, which is slow to load, so it is imported from `nomogram.recipe`.
"""

from nomogram.errors import ModelError, NomogramError, TableError
from nomogram.model import Model, load_model
from nomogram.prediction import Estimate, Prediction, RiskLimits, predict
from nomogram.records import Record, read_records

__all__ = [
    "Estimate",
    "Model",
    "ModelError",
    "NomogramError",
    "Prediction",
    "Record",
    "RiskLimits",
    "TableError",
    "load_model",
    "predict",
    "read_records",
]
