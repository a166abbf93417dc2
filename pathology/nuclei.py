"""The network that finds nuclei and says what kind each is."""

import hashlib
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
from numpy.typing import NDArray

from pathology.slide import Rgb

NETWORK = Path(__file__).parent / "models" / "nuclei.onnx"
SPACING_UM = 0.5
STRIDE_PX = 16

# Chosen on held-out training tiles by `python -m training.nuclei.score --choose`.
CENTRE_THRESHOLD = 0.2
CENTRE_BLUR_PX = 1.75

CENTRE_WINDOW_PX = 7


class Kind(IntEnum):
    TUMOUR = 0
    EPITHELIAL = 1
    IMMUNE = 2
    STROMAL = 3
    DEBRIS = 4


@dataclass(frozen=True)
class Nuclei:
    """Centres shaped (n, 2), each one's `Kind` by its looks, and whether DAB marks it."""

    xy_um: NDArray[np.float64]
    kind: NDArray[np.uint8]
    dab: NDArray[np.bool_]


@cache
def network_checksum() -> str:
    return hashlib.sha256(NETWORK.read_bytes()).hexdigest()


@dataclass(frozen=True)
class Maps:
    """The network's logits for one picture. `label` has half the picture's resolution."""

    centre: NDArray[np.float32]
    foreground: NDArray[np.float32]
    label: NDArray[np.float32]

    def nuclei(
        self, threshold: float = CENTRE_THRESHOLD, blur_px: float = CENTRE_BLUR_PX
    ) -> Nuclei:
        """Read a nucleus at each peak of the centre map."""
        heat = cv2.GaussianBlur(self.centre, (0, 0), blur_px)
        window = CENTRE_WINDOW_PX
        highest = cv2.dilate(heat, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (window, window)))
        y, x = np.nonzero((heat == highest) & (heat > np.log(threshold / (1 - threshold))))
        label = self.label[:, y // 2, x // 2]
        return Nuclei(
            xy_um=(np.column_stack([x, y]) + 0.5) * SPACING_UM,
            kind=label[: len(Kind)].argmax(axis=0).astype(np.uint8),
            dab=label[len(Kind)] > 0,
        )


class Network:
    """Runs on the calling thread alone, so that callers can give each core a tile."""

    def __init__(self, path: Path = NETWORK) -> None:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def __call__(self, rgb: Rgb) -> Maps:
        """Map a picture that has `SPACING_UM` to the pixel."""
        height, width = rgb.shape[:2]
        padding = ((0, -height % STRIDE_PX), (0, -width % STRIDE_PX), (0, 0))
        planes = np.pad(rgb, padding, constant_values=255).transpose(2, 0, 1)[None]
        shape, label = self._session.run(
            None, {"rgb": np.divide(planes, 255, dtype="f4", order="C")}
        )
        return Maps(shape[0, 0, :height, :width], shape[0, 1, :height, :width], label[0])
