"""From tables of patients to survival models and their predictions.

Fitting needs Numba and scikit-learn, which are slow to load. So the estimators are in
`nomogram.lasso.estimator`, and the recipes in `nomogram.recipe`.
"""

from nomogram.errors import ModelError, NomogramError, TableError
from nomogram.model import Model
from nomogram.model_file import load_model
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
