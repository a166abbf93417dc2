"""Decodes the frames of CT images and segmentations."""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import get_frame
from pydicom.pixels import pixel_array

from dicom_io import limits
from dicom_io.attributes import frame_count, text
from dicom_io.lossless_jpeg import LIBJPEG_TURBO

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
START_OF_IMAGE = b"\xff\xd8"
STARTS_OF_FRAME = frozenset({*range(0xC0, 0xD0), 0xF7}) - {0xC4, 0xC8, 0xCC}


def is_lossy(dataset: Dataset) -> bool:
    """Whether the pixels have ever lost detail, in this encoding or an earlier one."""
    syntax, flag = dataset.file_meta.TransferSyntaxUID, text(dataset, "LossyImageCompression")
    if syntax in SOMETIMES_LOSSY:
        return flag != "00"
    return flag == "01" or (syntax.is_compressed and syntax not in PLUGINS)


def frame_pixels(dataset: Dataset, frame: int) -> NDArray[Any]:
    """One frame's stored values, shaped (rows, columns)."""
    syntax, count = dataset.file_meta.TransferSyntaxUID, dataset.Rows * dataset.Columns
    if count > limits.FRAME_PIXELS:
        raise ValueError(f"a frame has more than {limits.FRAME_PIXELS} pixels")
    if dataset.BitsAllocated == 1 and not syntax.is_compressed:
        # Frames of single bits need not start on a byte, which pydicom assumes.
        byte, bit = divmod(frame * count, 8)
        packed = np.frombuffer(dataset.PixelData, np.uint8, (bit + count + 7) // 8, byte)
        bits = np.unpackbits(packed, bitorder="little")[bit : bit + count]
        return bits.reshape(dataset.Rows, dataset.Columns)
    if syntax in PLUGINS and syntax != uid.RLELossless:
        # A codec allocates what the frame's own header says, whatever the attributes are.
        encoded = get_frame(dataset.PixelData, frame, number_of_frames=frame_count(dataset))
        if declared_shape(encoded) != (dataset.Rows, dataset.Columns, dataset.SamplesPerPixel):
            raise ValueError("a compressed frame's size is not the image's")
    return pixel_array(dataset, index=frame, decoding_plugin=PLUGINS.get(syntax, ""))


def declared_shape(encoded: bytes) -> tuple[int, ...]:
    """The rows, columns and samples in the header of a JPEG, JPEG-LS or JPEG 2000 frame."""
    if not encoded.startswith(START_OF_IMAGE):
        import openjpeg  # uncompressed images never need it

        found = openjpeg.get_parameters(encoded)
        return tuple(int(found[key]) for key in ("rows", "columns", "samples_per_pixel"))
    at = len(START_OF_IMAGE)
    while encoded[at + 1] not in STARTS_OF_FRAME:
        padding = encoded[at + 1] == 0xFF
        at += 1 if padding else 2 + int.from_bytes(encoded[at + 2 : at + 4])
    return struct.unpack_from(">HHB", encoded, at + 5)
