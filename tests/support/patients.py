"""Small synthetic patients, each with a tumour and a stage of their own."""

import numpy as np
from scipy.ndimage import gaussian_filter

from ecorad_node.demo.ct import as_dicom

HEADER = "patient_id,issuer,t_stage,n_stage,age,surgery_date\n"


def write_small_patient(folder, number, patient_id=None, issuer="", *, seed=None, **attributes):
    """Write ct/ and outline.dcm, and return the files with the outline last."""
    random = np.random.default_rng(number if seed is None else seed)
    z, y, x = np.indices((5, 40, 40))
    hu = 60 + gaussian_filter(random.normal(0, 90, z.shape), (0, 1.5, 1.5))
    mask = (np.hypot(x - 20, y - 20) < 14) & (z > 0)
    slices, outline = as_dicom(hu + random.normal(0, 8, z.shape), mask, f"SYNTHETIC-{number}")
    (folder / "ct").mkdir(parents=True)
    files = {folder / f"ct/{index}.dcm": each for index, each in enumerate(slices)}
    files[folder / "outline.dcm"] = outline
    for path, dataset in files.items():
        dataset.PatientID = patient_id or dataset.PatientID
        dataset.update(attributes | ({"IssuerOfPatientID": issuer} if issuer else {}))
        dataset.save_as(path, enforce_file_format=True)
    return list(files)


def clinical_row(number, patient_id=None, issuer="", t_stage=None):
    stage = f"{t_stage or f'pT{1 + number % 4}'},pN{number % 3}"
    return f"{patient_id or f'SYNTHETIC-{number}'},{issuer},{stage},{40 + number % 45},2026-03-16\n"
