"""CT volumes and masks in the formats of research: NIfTI and NRRD."""

import gzip
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dicom_io.ct import Slice, Volume
from dicom_io.errors import AmbiguousError, DicomError, reading
from dicom_io.geometry import SAME_PLANE_MM, Floats, Grid
from dicom_io.outlines import MOST_VOXELS
from dicom_io.shapes import Raster
from dicom_io.tumour import Tumour

if TYPE_CHECKING:
    from SimpleITK import Image

SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".nhdr")


def is_volume_file(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


def read_volume_file(path: Path) -> Volume:
    grid, origins, step_mm, voxels = _read(path)
    order = np.argsort(origins @ grid.normal)
    slices = (Slice(origins[i], step_mm, partial(voxels[i].astype, np.float64)) for i in order)
    return Volume(str(path), grid, tuple(slices))


def read_mask_file(path: Path, label: int | None = None) -> Raster:
    """Read the voxels that hold `label`, which may be left out if the mask has only one."""
    grid, origins, step_mm, voxels = _read(path)
    marked = np.flatnonzero(voxels.any(axis=(1, 2)))
    origins, voxels = origins[marked], voxels[marked]
    labels = np.unique(voxels[voxels != 0])
    if label is None and len(labels) > 1:
        raise AmbiguousError(f"{path}: it holds {len(labels)} labels. Pick one with --segment.")
    inside = voxels != 0 if label is None else voxels == label
    marked = np.flatnonzero(inside.any(axis=(1, 2)))
    if not len(marked):
        raise DicomError(f"{path}: the mask is empty.")
    return Raster(grid, origins[marked], tuple(inside[marked]), step_mm)


def _placed(image: "Image", grid: Grid, origin: Floats, step_mm: float) -> "Image":
    image.SetOrigin(origin.tolist())
    image.SetSpacing([*grid.spacing_mm.tolist(), step_mm])
    image.SetDirection(np.vstack([grid.axes, grid.normal]).T.ravel().tolist())
    return image


def write_mask_file(path: Path, volume: Volume, tumour: Tumour, like: Path | None) -> None:
    """On the voxels of the whole CT if they form one block, in the order of the file `like`."""
    import SimpleITK as sitk  # slow to load

    for slices in (volume.slices, tumour.slices):
        origins = np.array([each.origin for each in slices])
        span_mm = float((origins[-1] - origins[0]) @ volume.grid.normal)
        step_mm = span_mm / (len(slices) - 1) if span_mm else tumour.thickness_mm or 1.0
        straight = origins[0] + np.outer(step_mm * np.arange(len(slices)), volume.grid.normal)
        if np.abs(origins - straight).max() <= SAME_PLANE_MM:
            break
    else:
        raise DicomError(f"{volume.name}: NIfTI cannot hold its tilted slices. Write a .dcm file.")
    voxels = np.zeros((len(slices), *tumour.mask.shape[1:]), np.uint8)
    first = slices.index(tumour.slices[0])
    voxels[first : first + len(tumour.mask)] = tumour.mask
    mask = _placed(sitk.GetImageFromArray(voxels), volume.grid, origins[0], step_mm)
    if like:
        reader = sitk.ImageFileReader()
        reader.SetFileName(str(like))
        reader.ReadImageInformation()
        orienter = sitk.DICOMOrientImageFilter
        mask = sitk.DICOMOrient(
            mask, orienter.GetOrientationFromDirectionCosines(reader.GetDirection())
        )
    sitk.WriteImage(mask, path)


def _read(path: Path) -> tuple[Grid, Floats, float, NDArray[Any]]:
    import SimpleITK as sitk  # slow to load, and DICOM input never needs it

    if not path.is_file():
        raise DicomError(f"{path}: there is no such file.")
    with reading(str(path)):
        reader = sitk.ImageFileReader()
        reader.SetFileName(str(path))
        reader.ReadImageInformation()
        if reader.GetDimension() != 3 or reader.GetNumberOfComponents() != 1:
            raise DicomError(f"{path}: it must have three dimensions and one value a voxel.")
        if np.prod(reader.GetSize(), dtype=float) > MOST_VOXELS:
            raise DicomError(f"{path}: it has more than {MOST_VOXELS} voxels.")
        if reader.HasMetaDataKey("vox_offset"):
            declared = np.prod(reader.GetSize()) * int(reader.GetMetaData("bitpix")) // 8
            _check_nifti_length(path, int(float(reader.GetMetaData("vox_offset")) + declared))
        image = sitk.DICOMOrient(reader.Execute(), "LPS")  # makes the planes the axial ones
        axes = np.reshape(image.GetDirection(), (3, 3)).T
        spacing = np.array(image.GetSpacing())
        width, height, depth = image.GetSize()
        origins = image.GetOrigin() + np.outer(np.arange(depth), axes[2] * spacing[2])
        grid = Grid(axes[:2], spacing[:2], (width, height))
        return grid, origins, float(spacing[2]), sitk.GetArrayFromImage(image)


def _check_nifti_length(path: Path, expected: int) -> None:
    """ITK fills a NIfTI file that is cut short with zeros, and says nothing."""
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        file.seek(expected - 1)
        if not file.read(1):
            raise DicomError(f"{path}: it is truncated.")
