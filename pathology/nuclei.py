"""The network that finds nuclei, outlines them and says what kind each is."""

import hashlib
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
from numpy.typing import NDArray

from pathology.folding import folded_darkness, unfolded
from pathology.slide import Rgb
from pathology.stains import Plane

NETWORK = Path(__file__).parent / "models" / "nuclei.onnx"
SPACING_UM = 0.5
STRIDE_PX = 16
# How much picture the network needs around the part whose nuclei are kept.
CONTEXT_PX = 16
BLUR_SIDE_PX = 11
OUTPUT_STEP, OUTPUT_ZERO = 0.125, 128  # how the bytes that the network gives become values
GPU_PROVIDERS = ("CUDAExecutionProvider", "MIGraphXExecutionProvider", "ROCMExecutionProvider")


@dataclass(frozen=True)
class Reading:
    """How the network's maps become nuclei.

    The defaults were chosen on held-out training tiles, by `training.nuclei.score --choose`.
    """

    least_evidence: float = 0.29
    blur_px: float = 1.75
    vote_weight: float = 0.15
    foreground_logit: float = -0.3
    # Tumour is the commonest kind in training, and would take the doubtful nuclei.
    # Immune nuclei are too often left as stromal.
    tumour_logit: float = -0.5
    immune_logit: float = 0.4
    # Tumour or debris taken for immune raises the Morisita-Horn index, so immune must beat
    # those two by this much.
    immune_margin: float = 2.0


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
    """What the network says of one picture.

    `offset_px` leads from a pixel to the centre of its nucleus, in x and y. The others are logits.
    `label` holds the kinds and then DAB, at half the picture's resolution.
    """

    centre: Plane
    foreground: Plane
    offset_px: Plane
    label: Plane

    def nuclei(self, reading: Reading = Reading()) -> Nuclei:
        """Read a nucleus at each peak of the evidence."""
        return self._labelled(*self._peaks(reading), reading)

    def segment(self, reading: Reading = Reading()) -> tuple[Nuclei, NDArray[np.int32]]:
        """Return the nuclei and a picture of ids, in which nucleus i has the value i + 1.

        Each nucleus is one piece of at least one pixel.
        """
        from pathology.instances import grow

        y, x = self._peaks(reading)
        ids = grow(self.foreground, self.offset_px, reading.foreground_logit, y, x)
        return self._labelled(y, x, reading), ids

    def _peaks(self, reading: Reading) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        from pathology.instances import peaks, tally  # Numba is slow to load

        # The centre map is surest of small round nuclei, and the votes of long or large ones.
        heat = -self.centre
        cv2.exp(heat, heat)
        heat += 1
        votes = tally(self.foreground, self.offset_px, reading.foreground_logit)
        for plane in (np.reciprocal(heat, out=heat), votes):
            cv2.GaussianBlur(plane, (BLUR_SIDE_PX, BLUR_SIDE_PX), reading.blur_px, plane)
        cv2.addWeighted(heat, 0.5, np.sqrt(votes, out=votes), reading.vote_weight, 0, heat)
        return peaks(heat, reading.least_evidence)

    def _labelled(self, y: NDArray[np.intp], x: NDArray[np.intp], reading: Reading) -> Nuclei:
        logits = self.label[:, y // 2, x // 2]
        logits[Kind.TUMOUR] += reading.tumour_logit
        logits[Kind.IMMUNE] += reading.immune_logit
        rival = np.logaddexp(logits[Kind.TUMOUR], logits[Kind.DEBRIS])
        logits[Kind.IMMUNE, logits[Kind.IMMUNE] < rival + reading.immune_margin] = -np.inf
        return Nuclei(
            xy_um=(np.column_stack([x, y]) + 0.5) * SPACING_UM,
            kind=logits[:-1].argmax(axis=0).astype(np.uint8),
            dab=logits[-1] > 0,
        )


def providers() -> list[str]:
    """A GPU if this build of ONNX Runtime has one, and the CPU to fall back on."""
    available = onnxruntime.get_available_providers()
    return [*(each for each in GPU_PROVIDERS if each in available), "CPUExecutionProvider"]


class Network:
    """Runs on the calling thread alone, so that callers can give each core a tile."""

    def __init__(self, path: Path = NETWORK) -> None:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # it would hold a second copy of the working memory
        self._session = onnxruntime.InferenceSession(path, options, providers())

    def __call__(self, rgb: Rgb) -> Maps:
        """Map a picture that has `SPACING_UM` to the pixel."""
        height, width = rgb.shape[:2]
        below, beside = -height % STRIDE_PX, -width % STRIDE_PX
        padded = cv2.copyMakeBorder(rgb, 0, below, 0, beside, cv2.BORDER_CONSTANT, value=[255] * 3)
        outputs = self._session.run(None, {"darkness": folded_darkness(np.asarray(padded))})
        shape, label = (unfolded(each[0], OUTPUT_STEP, OUTPUT_ZERO) for each in outputs)
        shape = np.ascontiguousarray(shape[:, :height, :width])  # one type to compile for
        return Maps(shape[0], shape[1], shape[2:], label)


def load_kernels() -> None:
    """Compile the kernels, or load them from the cache, ahead of the first slide."""
    Network()(np.zeros((STRIDE_PX, STRIDE_PX, 3), np.uint8)).segment()
