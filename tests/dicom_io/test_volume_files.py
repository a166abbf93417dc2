"""NIfTI and NRRD files, as SimpleITK writes and reads them."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from dicom_io import volume_files
from dicom_io.errors import AmbiguousError, DicomError
from dicom_io.tumour import tumour_of
from dicom_io.volume_files import read_mask_file, read_volume_file, write_mask_file

MASK = np.zeros((5, 6, 7), np.uint8)
MASK[1:4, 2:4, 1:5] = 1


def written(path, voxels, **options):
    sitk.WriteImage(sitk.GetImageFromArray(voxels, **options), path)
    return path


def test_a_mask_of_several_labels_needs_one_to_be_named(tmp_path):
    path = written(tmp_path / "mask.nrrd", MASK * np.arange(5, dtype=np.uint8)[:, None, None])
    with pytest.raises(AmbiguousError, match="3 labels"):
        read_mask_file(path)
    assert read_mask_file(path, 2).origins.tolist() == [[0, 0, 2]]
    with pytest.raises(DicomError, match="the mask is empty"):
        read_mask_file(path, 4)


@pytest.mark.parametrize(
    ("voxels", "is_vector", "cause"),
    [
        (MASK[0], False, "three dimensions"),
        (np.stack([MASK] * 3, axis=-1), True, "one value a voxel"),
        (np.tile(MASK, 2), False, "more than 300 voxels"),
    ],
)
def test_what_is_no_volume_is_refused_by_name(tmp_path, monkeypatch, voxels, is_vector, cause):
    monkeypatch.setattr(volume_files, "MOST_VOXELS", 300)
    with pytest.raises(DicomError, match=rf"ct\.nrrd: .*{cause}"):
        read_volume_file(written(tmp_path / "ct.nrrd", voxels, isVector=is_vector))
    with pytest.raises(DicomError, match=r"absent\.nii: there is no such file"):
        read_volume_file(tmp_path / "absent.nii")


def moved(volume, index, by_mm):
    slices = list(volume.slices)
    slices[index] = replace(slices[index], origin=slices[index].origin + by_mm)
    return replace(volume, slices=tuple(slices))


def test_a_mask_covers_as_much_of_its_ct_as_forms_one_block(tmp_path):
    whole, path = read_volume_file(written(tmp_path / "ct.nii", MASK)), tmp_path / "mask.nii"

    def mask_on(volume):
        write_mask_file(path, volume, tumour_of(volume.grid, volume.slices, MASK > 0), None)
        image = sitk.ReadImage(path)
        return image.GetOrigin(), sitk.GetArrayFromImage(image).tolist()

    assert mask_on(whole) == ((0, 0, 0), MASK.tolist())
    assert mask_on(moved(whole, 4, np.array([0, 0, 3]))) == ((0, 0, 1), MASK[1:4].tolist())
    with pytest.raises(DicomError, match="cannot hold its tilted slices"):
        mask_on(moved(whole, 2, np.array([0, 1, 0])))
