"""Draws a cohort to practise on. In it, patchy tumours are the deadlier ones."""

from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

from ecorad_node.demo.ct import as_dicom
from ecorad_node.errors import NodeError

SHAPE = (3, 40, 40)
HEADER = "patient_id,t_stage,n_stage,age,surgery_date,os_months,os_event"


def write_cohort(folder: Path, patients: int) -> None:
    """Write `clinical.csv`, and a folder of images for each patient under `images/`."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise NodeError(f"{folder}: it is already there. Name a new folder.")
    rows = [HEADER]
    for number in range(1, patients + 1):
        random, patient_id = np.random.default_rng(number), f"SYNTHETIC-{number + 100}"
        patchy, t, n, age = random.integers([0, 2, 0, 45], [2, 5, 3, 85])
        slices, outline = as_dicom(*_tumour(bool(patchy), random), patient_id)
        own = folder / "images" / patient_id
        (own / "ct").mkdir(parents=True)
        for index, each in enumerate(slices):
            each.save_as(own / f"ct/{index}.dcm", enforce_file_format=True)
        outline.save_as(own / "outline.dcm", enforce_file_format=True)
        death = random.exponential(400 * np.exp(-2.2 * patchy - 0.3 * (t - 2) - 0.4 * n))
        end = random.uniform(48, 96)
        outcome = f"{np.ceil(min(death, end)):g},{int(death < end)}"
        rows.append(f"{patient_id},pT{t},pN{n},{age},2026-03-16,{outcome}")
    (folder / "clinical.csv").write_text("\n".join(rows) + "\n")


def _tumour(patchy: bool, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    _, y, x = np.indices(SHAPE) - SHAPE[1] / 2
    mask = np.hypot(x, y) < random.uniform(11.5, 13.5)
    necrotic = patchy * (gaussian_filter(random.normal(size=SHAPE), (0, 5, 5)) > 0)
    noise = gaussian_filter(random.normal(0, 35, SHAPE), (0, 0.7, 0.7))
    return np.where(mask, 95 - 55 * necrotic, -95) + noise, mask
