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

from pathology.instances import Ids, in_one_piece, nearest
from pathology.slide import Rgb

NETWORK = Path(__file__).parent / "models" / "nuclei.onnx"
SPACING_UM = 0.5
STRIDE_PX = 16
# How much picture the network needs around the part whose nuclei are kept.
CONTEXT_PX = 32
REACH_PX = 16
PEAK_WINDOW = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))


@dataclass(frozen=True)
class Reading:
    """How the network's maps become nuclei.

    The defaults were chosen on held-out training tiles, by `training.nuclei.score --choose`.
    """

    centre_threshold: float = 0.2
    centre_blur_px: float = 1.75
    kind_blur_px: float = 1.0
    # Undoes the weight that immune nuclei had in training. False ones within the tumour
    # would raise the Morisita-Horn index.
    immune_odds: float = 1 / 1.5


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

    def nuclei(self, reading: Reading = Reading()) -> Nuclei:
        """Read a nucleus at each peak of the centre map."""
        heat = cv2.GaussianBlur(self.centre, (0, 0), reading.centre_blur_px)
        least = np.log(reading.centre_threshold / (1 - reading.centre_threshold))
        y, x = np.nonzero((heat == cv2.dilate(heat, PEAK_WINDOW)) & (heat > least))
        *kinds, dab = self.label
        blurred = (cv2.GaussianBlur(each, (0, 0), reading.kind_blur_px) for each in kinds)
        logits = np.array([each[y // 2, x // 2] for each in blurred])
        logits[Kind.IMMUNE] += np.log(reading.immune_odds)
        return Nuclei(
            xy_um=(np.column_stack([x, y]) + 0.5) * SPACING_UM,
            kind=logits.argmax(axis=0).astype(np.uint8),
            dab=dab[y // 2, x // 2] > 0,
        )

    def segment(self, reading: Reading = Reading()) -> tuple[Nuclei, Ids]:
        """Return the nuclei and a picture of ids, in which nucleus i has the value i + 1.

        Each nucleus is one piece of at least one pixel.
        """
        nuclei = self.nuclei(reading)
        x, y = (nuclei.xy_um // SPACING_UM).astype(np.intp).T
        ids = nearest(self.centre.shape, y, x, REACH_PX) * (self.foreground > 0)
        return nuclei, in_one_piece(ids, y, x)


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
