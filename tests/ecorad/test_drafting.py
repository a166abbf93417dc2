import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from benchmarks.outline_cases import TUMOURS, tumour
from benchmarks.outline_peers import cut_ellipsoid
from ecorad import FeatureError, draft

FAT, LUNG, GAS = -100, -850, -1000
LINE = (-20, 0, 0), (20, 0, 0)


class Scene:
    """A noisy volume, 100 mm a side, with a voxel at the patient's origin."""

    def __init__(self, background, spacing=(1, 1, 2.5)):
        self.spacing = spacing
        axes = [step * np.arange(-(50.0 // step), 50 // step + 1) for step in spacing[::-1]]
        self.z, self.y, self.x = np.meshgrid(*axes, indexing="ij")
        self.hu = np.full(self.x.shape, float(background))

    def ball(self, hu, radii=(20, 13, 24), at=(0, 0, 0)):
        offsets = np.stack([self.x, self.y, self.z], axis=-1) - at
        inside = np.linalg.norm(offsets / radii, axis=-1) <= 1
        self.hu[inside] = hu
        return inside

    def image(self):
        noise = np.random.default_rng(0).normal(0, 12, self.hu.shape)
        image = sitk.GetImageFromArray((self.hu + noise).astype(np.int16))
        image.SetSpacing(self.spacing)
        image.SetOrigin((self.x.min(), self.y.min(), self.z.min()))
        return image

    def draft(self, line=LINE):
        return voxels(draft(self.image(), *line))


def voxels(mask):
    return sitk.GetArrayFromImage(mask) == 1


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


@pytest.fixture(scope="module")
def mass():
    """A lopsided mass in fat, and its voxels."""
    scene = Scene(FAT)
    truth = scene.ball(60) | scene.ball(60, 11, (5, 8, 12))
    return scene.image(), truth


@pytest.mark.parametrize(("hu", "around"), [(60, FAT), (70, 100), (220, 100), (30, LUNG), (5, 150)])
def test_the_draft_follows_a_tumour_that_is_not_the_usual_shape(hu, around):
    scene = Scene(around)
    truth = scene.ball(hu, (20, 11, 28))
    assert dice(scene.draft(), truth) > 0.92


@pytest.mark.parametrize("spacing", [(0.8, 0.8, 0.6), (0.6, 0.9, 7)])
def test_thin_and_thick_slices(spacing):
    scene = Scene(FAT, spacing)
    truth = scene.ball(60)
    assert dice(scene.draft(), truth) > 0.93


def test_a_necrosis_is_kept_with_its_rim():
    scene = Scene(55)
    truth = scene.ball(110)
    core = scene.ball(15, (13, 8, 16))
    found = scene.draft()
    assert dice(found, truth) > 0.92
    assert found[core].all()


def test_a_lung_nodule_keeps_its_blurred_rim():
    scene = Scene(LUNG, (0.7, 0.7, 2.5))
    truth = scene.ball(30, 5)
    assert dice(scene.draft([(-5, 0, 0), (5, 0, 0)]), truth) > 0.85


@pytest.mark.parametrize("content", [GAS, FAT, 300])
def test_a_bowel_mass_is_drafted_without_its_lumen_or_the_bowel_beyond(content):
    scene = Scene(FAT)
    scene.ball(70, (13, 13, np.inf))
    wall = scene.ball(70, (20, 18, 22))
    lumen = scene.ball(content, (8, 8, np.inf))
    found = scene.draft()
    assert dice(found, wall & ~lumen) > 0.85
    assert found[lumen].mean() < 0.03
    assert np.abs(scene.z[found]).max() <= 30


@pytest.mark.parametrize("content", [GAS, 350])
def test_a_line_that_is_mostly_lumen_gives_the_wall(content):
    scene = Scene(FAT)
    wall = scene.ball(70, (21, 21, 24))
    lumen = scene.ball(content, (16, 16, 19))
    found = scene.draft()
    assert dice(found, wall & ~lumen) > 0.7
    assert found[lumen].mean() < 0.03


@pytest.mark.parametrize("at", [(0, 38, 0), (0, 0, 43), (43, 0, 0)])
def test_a_touching_organ_of_the_same_density_is_left_out(at):
    scene = Scene(FAT)
    organ = scene.ball(60, 25, at)
    truth = scene.ball(60, (20, 15, 20))
    found = scene.draft()
    assert dice(found, truth) > 0.92
    assert found[organ & ~truth].mean() < 0.03


def test_with_no_border_to_see_the_draft_stays_near_the_line():
    scene = Scene(60)
    assert dice(scene.draft(), scene.ball(60, (20, 16, 19))) > 0.85


@settings(max_examples=6)
@given(st.lists(st.floats(-2.1, 2.1), min_size=4, max_size=4))
def test_a_careless_line_gives_much_the_same_draft(mass, moves):
    image, truth = mass
    ends = np.add(LINE, np.pad(np.reshape(moves, (2, 2)), ((0, 0), (0, 1))))
    assert dice(voxels(draft(image, *ends)), truth) > 0.93


def test_the_draft_is_a_repeatable_mask_on_the_images_grid(mass):
    image = mass[0]
    before = sitk.Hash(image)
    mask = draft(image, *LINE)
    assert mask.GetPixelID() == sitk.sitkUInt8
    assert mask.IsSameImageGeometryAs(image)
    assert np.unique(sitk.GetArrayViewFromImage(mask)).tolist() == [0, 1]
    assert sitk.Hash(mask) == sitk.Hash(draft(image, *LINE[::-1]))
    assert sitk.Hash(image) == before


@pytest.mark.parametrize("order", ["RAI", "PIR", "SLA"])
def test_the_order_of_storage_does_not_matter(mass, order):
    found = sitk.DICOMOrient(draft(sitk.DICOMOrient(mass[0], order), *LINE), "LPS")
    assert dice(voxels(found), voxels(draft(mass[0], *LINE))) > 0.998


@pytest.mark.parametrize(
    "direction",
    [Rotation.from_rotvec([0.3, -0.4, 2]).as_matrix(), [[1, 0, 0], [0, 1, 0.34], [0, 0, 0.94]]],
    ids=["oblique", "sheared"],
)
def test_any_direction_matrix(mass, direction):
    image = sitk.Image(mass[0])
    ends = [image.TransformPhysicalPointToIndex(end) for end in LINE]
    image.SetDirection(np.ravel(direction).tolist())
    found = draft(image, *map(image.TransformIndexToPhysicalPoint, ends))
    assert dice(voxels(found), mass[1]) > 0.93


@pytest.mark.parametrize("kept", [np.s_[20:21, :, :], np.s_[20:, :, :], np.s_[:23, 47:, 30:]])
def test_a_single_slice_and_a_tumour_at_the_edge(mass, kept):
    assert dice(voxels(draft(mass[0][kept[::-1]], *LINE)), mass[1][kept]) > 0.93


@pytest.mark.parametrize(
    "line",
    [[(-20, 0, 0.9), (20, 0, -0.9)], [(-8, 0, -22), (8, 0, 22)], [(0, -3, -23), (0, 3, 23)]],
    ids=["rounded", "coronal", "sagittal"],
)
def test_a_line_on_any_plane_of_voxels_is_served(mass, line):
    assert dice(voxels(draft(mass[0], *line)), mass[1]) > 0.92


def test_values_that_are_not_numbers_count_as_air(mass):
    image = sitk.Cast(mass[0], sitk.sitkFloat32)
    image[:, :34, :] = np.nan
    assert dice(voxels(draft(image, *LINE)), mass[1]) > 0.93


def test_memory_follows_the_tumour_not_the_scan(mass):
    def peak(padding):
        image = sitk.ConstantPad(mass[0], padding, padding, FAT)
        tracemalloc.start()
        draft(image, *LINE)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak((200, 200, 30)) < 1.1 * peak((10, 10, 5))


@pytest.mark.parametrize(
    ("start", "end", "message"),
    [
        ((0, 0, 0), (51, 0, 0), r"end at \(51, 0, 0\) mm is outside the image"),
        ((0, 0, -52), (20, 0, -52), "outside the image"),
        ((0, 0, 0), (1e300, 0, 0), "outside the image"),
        ((1, 2, 0), (1, 2, 0), "length is 0 mm"),
        ((0, 0, 0), (2.9, 0, 0), "from 3 to 400 mm"),
        ((0, 0, 0), (np.nan, 0, 0), "three finite numbers"),
        ((0, -np.inf, 0), (20, 0, 0), "three finite numbers"),
        ((0, 0), (20, 0, 0), "three finite numbers"),
        ((-18, -4, 0), (18, 4, 2.5), "not on one axial, coronal or sagittal slice"),
        ((-20, 40, 0), (20, 40, 0), "in fat"),
    ],
)
def test_a_bad_line_is_refused(mass, start, end, message):
    with pytest.raises(FeatureError, match=message):
        draft(mass[0], start, end)


@pytest.mark.parametrize("hu", [GAS, LUNG, -3024])
def test_a_line_in_air_is_refused(hu):
    with pytest.raises(FeatureError, match="in air or gas"):
        Scene(hu).draft()


def test_a_line_longer_than_any_tumour_is_refused():
    with pytest.raises(FeatureError, match="length is 401 mm"):
        draft(sitk.Image(512, 8, 1, sitk.sitkInt16), (0, 0, 0), (401, 0, 0))


@pytest.mark.parametrize(
    "image", [sitk.Image(9, 9, sitk.sitkInt16), sitk.Image([9] * 3, sitk.sitkVectorUInt8, 3)]
)
def test_an_image_that_is_no_volume_is_refused(image):
    with pytest.raises(FeatureError, match="three dimensions"):
        draft(image, (0, 0, 0), (8, 0, 0))


def test_importing_the_package_loads_nothing_that_only_a_draft_needs():
    code = "import sys, ecorad; print({'SimpleITK', 'scipy.ndimage'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_real_tumours_are_drafted_better_than_by_an_ellipsoid(data):
    cases = [tumour(data, name) for name in TUMOURS]
    ours, plain = (
        [case.dice(approach(case.image, *case.line(0))) for case in cases]
        for approach in (draft, cut_ellipsoid)
    )
    assert np.mean(ours) >= 0.70
    assert np.mean(ours) > np.mean(plain)
