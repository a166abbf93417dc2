"""Tumours of several sizes, made by enlarging an outline on a real CT."""

from pathlib import Path

import SimpleITK as sitk

# Dilations in voxels (x, y, z) of the colon outline. They give about 560, 1,400 and 6,900 squares.
SIZES = {"small": (0, 0, 0), "medium": (6, 6, 1), "large": (28, 28, 4)}


def colon(data: Path, size: str) -> tuple[sitk.Image, sitk.Image]:
    folder = data / "ct/colon"
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder / "ct")))
    return image, sitk.BinaryDilate(sitk.ReadImage(folder / "mask.nii.gz"), SIZES[size])
