"""A pydicom plugin that decodes lossless JPEG with libjpeg-turbo.

Of pydicom's own two, GDCM aborts the process on a damaged header, and pylibjpeg-libjpeg is GPL.
"""

from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

LIBJPEG_TURBO = "libjpeg-turbo"
DECODER_DEPENDENCIES = dict.fromkeys((uid.JPEGLossless, uid.JPEGLosslessSV1), ("imagecodecs",))
END_OF_IMAGE = b"\xff\xd9"


def is_available(syntax: str) -> bool:
    return syntax in DECODER_DEPENDENCIES


def decode_frame(encoded: bytes, runner: DecodeRunner) -> bytes:
    import imagecodecs  # uncompressed images never need it

    if END_OF_IMAGE not in encoded[-8:]:  # the library would make up the rest
        raise ValueError("the JPEG data stops short")
    pixels = imagecodecs.jpeg8_decode(encoded)
    if pixels.shape[:2] != (runner.rows, runner.columns):
        raise ValueError("the JPEG's size is not the image's")
    return pixels.astype(f"<u{runner.bits_allocated // 8}").tobytes()


for _syntax in DECODER_DEPENDENCIES:
    get_decoder(_syntax).add_plugin(LIBJPEG_TURBO, (__name__, "decode_frame"))
