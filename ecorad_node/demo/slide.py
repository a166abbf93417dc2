"""Draws a CD3 slide: nests of tumour in stroma, with brown T cells spread unevenly among them."""

from io import BytesIO
from itertools import product

import cv2
import numpy as np
from highdicom import SpecimenDescription, SpecimenPreparationStep, SpecimenStaining
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from scipy.ndimage import fourier_gaussian, gaussian_filter

from dicom_io.attributes import dataset_of
from dicom_io.reports.content import derived_uid
from ecorad_node.demo.patient import PATIENT_ID, new_instance

SIDE, TILE = 1536, 512  # pixels of 0.5 µm
HAEMATOXYLIN, DAB = (0.65, 0.62, 0.35), (0.27, 0.57, 0.78)  # optical densities


def _picture() -> np.ndarray:
    random = np.random.default_rng(2)

    def noise(blur_px: float) -> np.ndarray:
        spectrum = np.fft.rfft2(random.normal(size=(SIDE, SIDE)))
        field = np.fft.irfft2(fourier_gaussian(spectrum, blur_px, SIDE))
        return field / field.std()

    nests, flow, infiltrate = noise(45), noise(80), noise(110)
    blue = np.where(nests > -0.3, 0.28, 0.1)
    brown = np.zeros_like(blue)
    for top, left in product(range(0, SIDE, 15), repeat=2):
        y, x = np.minimum(random.integers(0, 6, 2) + np.array([top, left]), SIDE - 1).tolist()
        angle, in_nest = 60 * flow[y, x] + random.normal(0, 12), nests[y, x] > -0.3
        if random.random() < (0.01 if in_nest else 0.06) * np.exp(1.3 * infiltrate[y, x]):
            cv2.circle(blue, (x, y), 5, 0.7, -1)
            cv2.circle(brown, (x, y), 7, 1.1, -1)
        elif in_nest and random.random() < 0.8:
            axes = (int(random.integers(8, 13)), int(random.integers(5, 8)))
            cv2.ellipse(blue, (x, y), axes, angle, 0, 360, random.uniform(0.4, 0.65), -1)
            cv2.ellipse(blue, (x, y), axes, angle, 0, 360, 0.75, 1)
            cv2.circle(blue, (x + 1, y), 1, 1.0, -1)
        elif not in_nest and random.random() < 0.2:
            cv2.ellipse(blue, (x, y), (9, 2), angle, 0, 360, 0.7, -1)
    blue = gaussian_filter(blue * np.exp(0.25 * noise(0.8)), 0.6)
    density = blue[..., None] * HAEMATOXYLIN + gaussian_filter(brown, 1)[..., None] * DAB
    return (245 * np.exp(-1.4 * density)).astype(np.uint8)


def _jpeg(tile: np.ndarray) -> bytes:
    file = BytesIO()
    Image.fromarray(tile).save(file, "JPEG", quality=90, subsampling="4:2:2")
    return file.getvalue()


def draw_slide() -> Dataset:
    picture = _picture()
    corners = product(range(0, SIDE, TILE), repeat=2)
    frames = [_jpeg(picture[y : y + TILE, x : x + TILE]) for y, x in corners]
    staining = SpecimenPreparationStep("SYNTHETIC-A1", SpecimenStaining(["CD3"]))
    specimen = SpecimenDescription(
        "SYNTHETIC-A1", derived_uid(PATIENT_ID, "specimen"), specimen_preparation_steps=[staining]
    )
    measures = [dataset_of(PixelSpacing=[0.0005, 0.0005], SliceThickness=0.004)]
    dataset = new_instance(uid.VLWholeSlideMicroscopyImageStorage, "20260317", "SYNTHETIC slide", 1)
    dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    dataset.update(
        dataset_of(
            Modality="SM",
            ImageType=["DERIVED", "PRIMARY", "VOLUME", "NONE"],
            ContainerIdentifier="SYNTHETIC-A1",
            SpecimenDescriptionSequence=[specimen],
            DimensionOrganizationType="TILED_FULL",
            TotalPixelMatrixColumns=SIDE,
            TotalPixelMatrixRows=SIDE,
            TotalPixelMatrixFocalPlanes=1,
            TotalPixelMatrixOriginSequence=[
                dataset_of(XOffsetInSlideCoordinateSystem=20, YOffsetInSlideCoordinateSystem=40)
            ],
            ImageOrientationSlide=[0, -1, 0, -1, 0, 0],
            ImagedVolumeWidth=SIDE * 0.0005,
            ImagedVolumeHeight=SIDE * 0.0005,
            ImagedVolumeDepth=4.0,
            NumberOfOpticalPaths=1,
            OpticalPathSequence=[dataset_of(OpticalPathIdentifier="1")],
            SharedFunctionalGroupsSequence=[dataset_of(PixelMeasuresSequence=measures)],
            FocusMethod="AUTO",
            ExtendedDepthOfField="NO",
            Rows=TILE,
            Columns=TILE,
            NumberOfFrames=len(frames),
            SamplesPerPixel=3,
            PlanarConfiguration=0,
            PhotometricInterpretation="YBR_FULL_422",
            BitsAllocated=8,
            BitsStored=8,
            HighBit=7,
            PixelRepresentation=0,
            LossyImageCompression="01",
        )
    )
    dataset.add_new("PixelData", "OB", encapsulate(frames))
    return dataset
