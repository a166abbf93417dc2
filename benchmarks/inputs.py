"""Larger inputs, made from a real CT and its outline."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom import dcmread

from dicom_io.reports.content import derived_uid
from ecorad_node.outlining.drawing import encoded
from ecorad_node.standalone import open_tumour

# Dilations in voxels (x, y, z) of the colon outline. They give about 560, 1,400 and 6,900 squares.
SIZES = {"small": (0, 0, 0), "medium": (6, 6, 1), "large": (28, 28, 4)}
THINNER, NOISE_HU = 10, 10


def colon(data: Path, size: str) -> tuple[sitk.Image, sitk.Image]:
    folder = data / "ct/colon"
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder / "ct")))
    return image, sitk.BinaryDilate(sitk.ReadImage(folder / "mask.nii.gz"), SIZES[size])


def write_thin_colon(data: Path, folder: Path) -> Path:
    """`ct` and `seg.dcm`, with each slice cut into ten that differ by noise."""
    random = np.random.default_rng(0)
    (folder / "ct").mkdir(parents=True)
    for file in sorted(data.glob("ct/colon/ct/*")):
        image = dcmread(file)
        stored, (x, y, z) = image.pixel_array.astype(np.int16), image.ImagePositionPatient
        image.SliceThickness = step_mm = image.SliceThickness / THINNER
        for part in range(THINNER):
            noise = random.integers(NOISE_HU, size=stored.shape, dtype=np.int16)
            image.PixelData = (stored + noise).tobytes()
            image.ImagePositionPatient = [x, y, round(z + (part - THINNER // 2) * step_mm, 3)]
            image.SOPInstanceUID = derived_uid("thin", file.name, str(part))
            image.save_as(folder / f"ct/{image.SOPInstanceUID}.dcm", enforce_file_format=True)
    tumour = open_tumour(folder / "ct", data / "ct/colon/mask.nii.gz")
    (folder / "seg.dcm").write_bytes(encoded(tumour, derived_uid("thin outline"), "Benchmark"))
    return folder
