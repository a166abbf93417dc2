"""The network that says what tissue each window of a slide holds."""

import hashlib
from enum import IntEnum
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
from numpy.typing import NDArray

from pathology import stains
from pathology.grid import neighbours
from pathology.slide import Rgb, Stain

NETWORK = Path(__file__).parent / "models" / "tissue.onnx"
EPITHELIUM_BLUR_WINDOWS = 1.5


class Tissue(IntEnum):
    """The network gives all but the last."""

    BACKGROUND = 0
    TUMOUR = 1
    STROMA_OR_MUSCLE = 2
    INFLAMMATION = 3
    NECROSIS_OR_MUCUS = 4
    NORMAL_MUCOSA = 5
    FAT = 6
    ARTEFACT = 7


# What the ratios are shares of, and what a tumour bed can be made of.
SOLID = (Tissue.TUMOUR, Tissue.STROMA_OR_MUSCLE, Tissue.INFLAMMATION, Tissue.NECROSIS_OR_MUCUS)
# The meaning of each output. Two kinds of stroma were learned, with few cells and with many.
OUTPUTS = (
    Tissue.TUMOUR,
    Tissue.STROMA_OR_MUSCLE,
    Tissue.STROMA_OR_MUSCLE,
    Tissue.INFLAMMATION,
    Tissue.NECROSIS_OR_MUCUS,
    Tissue.NORMAL_MUCOSA,
    Tissue.FAT,
    Tissue.BACKGROUND,
)


@cache
def tissue_checksum() -> str:
    return hashlib.sha256(NETWORK.read_bytes()).hexdigest()


def grey_of(rgb: Rgb, stain: Stain) -> NDArray[np.uint8]:
    """What the network is shown. It has never seen DAB, so that is taken out."""
    if stain is Stain.HE:
        return np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))
    return stains.haematoxylin_grey(rgb, stains.DAB)


class TissueNetwork:
    """Runs on the calling thread alone, so that callers can give each core a block."""

    def __init__(self, path: Path = NETWORK) -> None:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def outputs(self, windows: NDArray[np.uint8]) -> NDArray[np.float32]:
        """The probabilities of `OUTPUTS`, for grey windows at 1 µm shaped (window, y, x)."""
        return self._session.run(None, {"grey": np.divide(windows[:, None], 255, dtype="f4")})[0]

    def __call__(self, windows: NDArray[np.uint8]) -> NDArray[np.float32]:
        """The probability of each `Tissue`."""
        return self.outputs(windows) @ np.eye(len(Tissue), dtype="f4")[list(OUTPUTS)]


def decide(probabilities: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Give each window of a map shaped (row, column, `Tissue`) its class.

    Whether epithelium is tumour or normal is left to its neighbourhood: one window often shows
    too little of a gland, and both come in fields.
    """
    tumour, normal = probabilities[..., Tissue.TUMOUR], probabilities[..., Tissue.NORMAL_MUCOSA]
    lead = cv2.GaussianBlur(
        tumour - normal, (0, 0), EPITHELIUM_BLUR_WINDOWS, borderType=cv2.BORDER_CONSTANT
    )
    pooled = probabilities.copy()
    pooled[..., Tissue.TUMOUR] = (tumour + normal) * (lead > 0)
    pooled[..., Tissue.NORMAL_MUCOSA] = (tumour + normal) * (lead <= 0)
    tissue = pooled.argmax(axis=2).astype(np.uint8)
    # What lies between crypts is lamina propria, whose many lymphocytes are not the tumour's.
    among_crypts = neighbours(neighbours(tissue == Tissue.NORMAL_MUCOSA) > 0) == 9
    tissue[among_crypts & np.isin(tissue, SOLID) & (tissue != Tissue.TUMOUR)] = Tissue.NORMAL_MUCOSA
    return tissue
