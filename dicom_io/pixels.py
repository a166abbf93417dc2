"""Decodes the frames of CT images and segmentations."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.pixels import pixel_array

from dicom_io.attributes import text
from dicom_io.lossless_jpeg import LIBJPEG_TURBO

MOST_FRAME_PIXELS = 4096 * 4096

# Named, because what pydicom picks by itself depends on what else is installed.
PLUGINS = {
    uid.JPEGLossless: LIBJPEG_TURBO,
    uid.JPEGLosslessSV1: LIBJPEG_TURBO,
    uid.JPEGLSLossless: "pyjpegls",
    uid.JPEGLSNearLossless: "pyjpegls",
    uid.JPEG2000Lossless: "pylibjpeg",
    uid.JPEG2000: "pylibjpeg",
    uid.HTJ2KLossless: "pylibjpeg",
    uid.HTJ2KLosslessRPCL: "pylibjpeg",
    uid.HTJ2K: "pylibjpeg",
    uid.RLELossless: "pydicom",
}
SOMETIMES_LOSSY = (uid.JPEGLSNearLossless, uid.JPEG2000, uid.HTJ2K)


def is_lossy(dataset: Dataset) -> bool:
    """Whether the pixels have ever lost detail, in this encoding or an earlier one."""
    syntax, flag = dataset.file_meta.TransferSyntaxUID, text(dataset, "LossyImageCompression")
    if syntax in SOMETIMES_LOSSY:
        return flag != "00"
    return flag == "01" or (syntax.is_compressed and syntax not in PLUGINS)


def frame_pixels(dataset: Dataset, frame: int) -> NDArray[Any]:
    """One frame's stored values, shaped (rows, columns)."""
    syntax, count = dataset.file_meta.TransferSyntaxUID, dataset.Rows * dataset.Columns
    if count > MOST_FRAME_PIXELS:
        raise ValueError(f"a frame has more than {MOST_FRAME_PIXELS} pixels")
    if dataset.BitsAllocated == 1 and not syntax.is_compressed:
        # Frames of single bits need not start on a byte, which pydicom assumes.
        byte, bit = divmod(frame * count, 8)
        packed = np.frombuffer(dataset.PixelData, np.uint8, (bit + count + 7) // 8, byte)
        bits = np.unpackbits(packed, bitorder="little")[bit : bit + count]
        return bits.reshape(dataset.Rows, dataset.Columns)
    return pixel_array(dataset, index=frame, decoding_plugin=PLUGINS.get(syntax, ""))
