"""Draws an abdomen with a tumour, and the tumour's outline."""

import highdicom
import numpy as np
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes
from scipy.ndimage import gaussian_filter

from dicom_io.attributes import dataset_of
from dicom_io.reports.content import derived_uid
from ecorad_node import __version__
from ecorad_node.demo.patient import PATIENT_ID, new_instance

SLICES, SIDE = 16, 192
PIXEL_MM, SLICE_MM = 0.7, 2.5


def draw_ct() -> tuple[list[Dataset], Dataset]:
    """Return the slices and a Segmentation."""
    random = np.random.default_rng(1)
    z, y, x = np.indices((SLICES, SIDE, SIDE), float)
    z, y, x = (z - SLICES / 2) * SLICE_MM, (y - SIDE / 2) * PIXEL_MM, (x - SIDE / 2) * PIXEL_MM

    def noise(blur_px: float, sd: float) -> np.ndarray:
        field = gaussian_filter(random.normal(size=z.shape), (0, blur_px, blur_px))
        return field * sd / field.std()

    mass = np.hypot(np.hypot((x - 18) / 20, (y + 6) / 16), z / 15) + noise(6, 0.05) < 1
    lumen = np.hypot(x - 22, y + 9) < 3
    hu = np.select(
        [lumen, mass, np.hypot(x, y - 36) < 10, np.hypot(x / 64, y / 54) < 1],
        [-900, 75 + noise(4, 14), 400, -95],
        default=-1000,
    )
    return as_dicom(hu + noise(0.7, 14), mass & ~lumen, PATIENT_ID)


def as_dicom(hu: np.ndarray, mask: np.ndarray, patient_id: str) -> tuple[list[Dataset], Dataset]:
    stored = np.clip(hu + 1024, 0, 4095).astype(np.uint16)
    slices = [_slice(pixels, index, patient_id) for index, pixels in enumerate(stored)]
    return slices, _segmentation(slices, mask)


def _slice(pixels: np.ndarray, index: int, patient_id: str) -> Dataset:
    dataset = new_instance(
        uid.CTImageStorage, "20260302", "SYNTHETIC portal venous", index + 1, patient_id
    )
    dataset.update(
        dataset_of(
            Modality="CT",
            ImageType=["DERIVED", "SECONDARY", "AXIAL"],
            BodyPartExamined="ABDOMEN",
            PatientPosition="HFS",
            ImagePositionPatient=[-67, -67, index * SLICE_MM],
            ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
            PixelSpacing=[PIXEL_MM, PIXEL_MM],
            SliceThickness=SLICE_MM,
            RescaleSlope=1,
            RescaleIntercept=-1024,
        )
    )
    dataset.set_pixel_data(pixels, "MONOCHROME2", 12, generate_instance_uid=False)
    return dataset


def _segmentation(slices: list[Dataset], mask: np.ndarray) -> Dataset:
    tumour = highdicom.seg.SegmentDescription(
        segment_number=1,
        segment_label="Synthetic tumour",
        segmented_property_category=codes.SCT.MorphologicallyAbnormalStructure,
        segmented_property_type=codes.SCT.Neoplasm,
        algorithm_type="MANUAL",
        anatomic_regions=[codes.SCT.Colon],
    )
    return highdicom.seg.Segmentation(
        source_images=slices,
        pixel_array=mask,
        segmentation_type="BINARY",
        segment_descriptions=[tumour],
        series_instance_uid=derived_uid(slices[0].PatientID, "outline"),
        series_number=2,
        series_description="SYNTHETIC outline",
        sop_instance_uid=derived_uid(slices[0].PatientID, "outline", "1"),
        instance_number=1,
        manufacturer="EcoRad Node",
        manufacturer_model_name="Demonstration",
        software_versions=__version__,
        device_serial_number="0",
    )
