"""Things with a known outline to draft: tumours, and lesions inserted into a real CT."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.distance import pdist, squareform
from scipy.spatial.transform import Rotation

from ecorad.drafting.volume import Floats

TUMOURS = ("colon", "sarcoma/STS_002", "sarcoma/STS_003", "sarcoma/STS_019")

# Three voxels (z, y, x) of the colon scan, away from its tumour, and the ranges of the lesions'
# radius in mm and of their HU.
SITES = {
    "liver": (((66, 247, 135), (73, 220, 190), (62, 250, 105)), (6, 35), (45, 85)),
    "enhancing": (((68, 260, 150), (72, 200, 150), (53, 300, 160)), (8, 30), (135, 190)),
    "kidney": (((52, 300, 365), (55, 300, 160), (49, 270, 340)), (8, 30), (30, 110)),
    "lung": (((81, 320, 150), (80, 345, 350), (78, 360, 190)), (5, 25), (10, 60)),
    "node": (((48, 262, 285), (22, 250, 330), (5, 185, 180)), (6, 20), (45, 100)),
    "muscle": (((7, 256, 195), (20, 350, 135), (42, 365, 220)), (15, 45), (20, 70)),
    "bowel": (((40, 230, 360), (29, 255, 270), (52, 150, 300)), (15, 30), (60, 105)),
}


@dataclass(frozen=True)
class Case:
    name: str
    image: sitk.Image
    reference: sitk.Image

    def line(self, seed: int | None = None, moved_mm: float = 3) -> Floats:
        """The longest axial diameter. A seed moves each end, evenly over a disc in the slice."""
        mask, longest, ends = sitk.GetArrayViewFromImage(self.reference) > 0, 0.0, np.empty(0)
        for z in np.flatnonzero(mask.any(axis=(1, 2))):
            rim = np.argwhere(mask[z] & ~ndimage.binary_erosion(mask[z]))[:, ::-1]
            lengths = squareform(pdist(rim * self.image.GetSpacing()[:2]))
            if lengths.max() > longest:
                longest, pair = lengths.max(), list(divmod(lengths.argmax(), len(rim)))
                ends = np.column_stack([rim[pair], [z, z]]).astype(float)
        if seed is not None:
            reach, turn = np.random.default_rng(seed).random((2, 2))
            move = moved_mm * np.sqrt(reach) * np.exp(2j * np.pi * turn)
            ends[:, :2] += np.column_stack([move.real, move.imag]) / self.image.GetSpacing()[:2]
        place = self.image.TransformContinuousIndexToPhysicalPoint
        return np.array([place(end) for end in ends.tolist()])

    def dice(self, outline: sitk.Image, slices: int | slice = slice(None)) -> float:
        ours, theirs = (
            sitk.GetArrayViewFromImage(x)[slices] > 0 for x in (outline, self.reference)
        )
        return float(2 * np.count_nonzero(ours & theirs) / np.count_nonzero([ours, theirs]))


def tumour(data: Path, name: str) -> Case:
    folder = data / "ct" / name
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder / "ct")))
    return Case(folder.name, image, sitk.ReadImage(folder / "mask.nii.gz"))


def inserted(scan: sitk.Image, site: str, seed: int) -> Case:
    """A lobed lesion that pushes the anatomy aside, on slices of 2 to 7 mm, with noise."""
    rng = np.random.default_rng([seed, list(SITES).index(site)])
    voxels, radii_mm, densities = SITES[site]
    radius, level = np.exp(rng.uniform(*np.log(radii_mm))), rng.uniform(*densities)
    pixel, parts = max(0.8, radius / 25), int(rng.integers(1, 4))
    thickness = min(rng.uniform(2, 7), radius / 2)
    steps = np.array([thickness / parts, pixel, pixel])
    counts = (2 * (radius * np.array([3, 2.4, 2.4]) + 4) / (thickness, pixel, pixel)).astype(int)
    shape = counts * (parts, 1, 1)
    at = (np.moveaxis(np.indices(shape, np.float32), 0, -1) - shape / 2) * steps / radius

    def field(knots: int) -> Floats:
        values = rng.normal(size=(knots,) * 3)
        for size in shape:
            values = np.tensordot(values, ndimage.zoom(np.eye(knots), (1, size / knots)), (0, 0))
        return values

    bent = at + 0.09 * np.stack([field(9) for _ in range(3)], axis=-1)
    if site == "muscle":  # tumours grow along the fibres
        bent[..., 0] /= rng.uniform(1, 1.8)
    bent = bent @ Rotation.random(rng=rng).as_matrix()
    level_set = np.linalg.norm(bent / np.exp(rng.normal(0, 0.18, 3)), axis=-1)
    for _ in range(rng.integers(0, 4)):
        lobe = Rotation.random(rng=rng).apply([rng.uniform(0.4, 0.8), 0, 0])
        level_set = np.minimum(
            level_set, np.linalg.norm(bent - lobe, axis=-1) / rng.uniform(0.4, 0.7)
        )
    pushed = at * np.cbrt(1 - rng.uniform(0, 0.8) / np.maximum(level_set, 1) ** 3)[..., None]
    source = voxels[seed % 3] + (pushed + rng.normal(0, 0.2, 3)) * radius / scan.GetSpacing()[::-1]
    hu = ndimage.map_coordinates(
        sitk.GetArrayViewFromImage(scan), np.moveaxis(source, -1, 0), float, order=1, mode="mirror"
    )
    lesion, inside = level + rng.uniform(3, 14) * field(16), level_set < 1
    if site == "bowel":  # the wall goes on at both ends, and the lumen runs through
        off_axis = np.hypot(
            bent[..., 1] + 0.15 * bent[..., 0] ** 2, bent[..., 2] - rng.uniform(0, 0.5)
        )
        hu[off_axis < 0.65] = level - 10
        lumen = off_axis < np.interp(level_set, (0.8, 1.4), (rng.uniform(0.1, 0.35), 0.5))
        hu[lumen] = np.where(at[..., 1] < rng.normal(0, 0.5), -1000, rng.choice([20, 250, 400]))[
            lumen
        ]
        inside &= ~lumen
    elif rng.random() < 0.4:  # necrosis
        lesion[level_set + 0.1 * field(12) < rng.uniform(0.4, 0.8)] = rng.uniform(10, 35)
    share = ndimage.gaussian_filter(inside.astype(float), rng.uniform(0.4, 1.2) / steps)
    hu, share = (
        each.reshape(counts[0], parts, *counts[1:]).mean(axis=1)
        for each in (hu + share * (lesion - hu), share)
    )
    noise = ndimage.gaussian_filter(rng.normal(size=hu.shape), (0, 0.6, 0.6))
    hu += noise * rng.uniform(8, 20) / noise.std()
    image = sitk.GetImageFromArray(hu.astype(np.int16))
    image.SetSpacing((pixel, pixel, thickness))
    reference = sitk.GetImageFromArray((share > 0.5).astype(np.uint8))
    reference.CopyInformation(image)
    return Case(site, image, reference)
