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

from pathology.instances import Ids, Plane, Votes, in_one_piece
from pathology.slide import Rgb

NETWORK = Path(__file__).parent / "models" / "nuclei.onnx"
SPACING_UM = 0.5
STRIDE_PX = 16
# How much picture the network needs around the part whose nuclei are kept.
CONTEXT_PX = 32
PEAK_WINDOW = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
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
        return self._labelled(*self._peaks(self._votes(reading), reading), reading)

    def segment(self, reading: Reading = Reading()) -> tuple[Nuclei, Ids]:
        """Return the nuclei and a picture of ids, in which nucleus i has the value i + 1.

        Each nucleus is one piece of at least one pixel.
        """
        votes = self._votes(reading)
        y, x = self._peaks(votes, reading)
        return self._labelled(y, x, reading), in_one_piece(votes.owners(y, x), y, x)

    def _votes(self, reading: Reading) -> Votes:
        return Votes.cast(self.foreground, self.offset_px, reading.foreground_logit)

    def _peaks(self, votes: Votes, reading: Reading) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        # The centre map is surest of small round nuclei, and the votes of long or large ones.
        heat, tally = (
            cv2.GaussianBlur(each, (0, 0), reading.blur_px)
            for each in (0.5 + 0.5 * np.tanh(0.5 * self.centre), votes.tally())
        )
        evidence = 0.5 * heat + reading.vote_weight * np.sqrt(tally)
        peaks = (evidence == cv2.dilate(evidence, PEAK_WINDOW)) & (
            evidence > reading.least_evidence
        )
        return np.divmod(np.flatnonzero(peaks), peaks.shape[1])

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


def _unfolded(folded: Plane) -> Plane:
    """Spread each four channels over 2 × 2 pixels, which ONNX Runtime is slow to do."""
    channels, height, width = folded.shape
    planes = np.empty((channels // 4, height, 2, width, 2), np.float32)
    for index, (left, right) in enumerate(folded.reshape(-1, 2, height, width)):
        cv2.merge([left, right], planes[index // 2, :, index % 2])
    return planes.reshape(-1, 2 * height, 2 * width)


class Network:
    """Runs on the calling thread alone, so that callers can give each core a tile."""

    def __init__(self, path: Path = NETWORK) -> None:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(path, options, providers())

    def __call__(self, rgb: Rgb) -> Maps:
        """Map a picture that has `SPACING_UM` to the pixel."""
        height, width = rgb.shape[:2]
        padding = ((0, -height % STRIDE_PX), (0, -width % STRIDE_PX), (0, 0))
        planes = np.pad(255 - rgb, padding).transpose(2, 0, 1)[None]
        darkness = np.divide(planes, 255, dtype="f4", order="C")
        shape, label = (
            _unfolded(each[0]) for each in self._session.run(None, {"darkness": darkness})
        )
        shape = shape[:, :height, :width]
        return Maps(shape[0], shape[1], shape[2:], label)
