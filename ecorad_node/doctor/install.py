"""Checks the installed software by making each part do a little real work."""

import platform
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ecorad_node import __version__
from ecorad_node.doctor.findings import Finding, attempt, ok

REINSTALL = "Install again in a new environment: pip install --constraint requirements.lock ."


def check_install() -> Iterator[Finding]:
    yield ok("software", f"EcoRad Node {__version__} on Python {platform.python_version()}.")
    yield attempt("CT codecs", _decode_ct, REINSTALL)
    yield attempt("slide codecs", _decode_slide, REINSTALL)
    kernels = (
        f"Point NUMBA_CACHE_DIR at a folder that this user can write. Failing that: {REINSTALL}"
    )
    yield attempt("CT features", _measure_ct, kernels)
    yield attempt("slide networks", _run_networks, REINSTALL)
    yield attempt("bundled model", _predict, REINSTALL)
    yield attempt("printout", _typeset, REINSTALL)


def _encoders() -> dict[str, Callable[..., Any]]:
    import imagecodecs
    from pydicom import uid
    from pydicom.pixels import get_encoder

    rle = partial(
        get_encoder(uid.RLELossless).encode,
        encoding_plugin="pydicom",
        rows=64,
        columns=64,
        bits_allocated=16,
        bits_stored=16,
        samples_per_pixel=1,
        number_of_frames=1,
        pixel_representation=0,
        photometric_interpretation="MONOCHROME2",
    )
    return {
        uid.JPEGLosslessSV1: partial(imagecodecs.jpeg8_encode, lossless=True, bitspersample=16),
        uid.JPEGLSLossless: imagecodecs.jpegls_encode,
        uid.JPEG2000Lossless: partial(
            imagecodecs.jpeg2k_encode, codecformat="j2k", reversible=True
        ),
        uid.HTJ2KLossless: partial(imagecodecs.htj2k_encode, reversible=True),
        uid.RLELossless: rle,
    }


def _decode_ct() -> str:
    from pydicom import Dataset, FileMetaDataset
    from pydicom.encaps import encapsulate
    from pydicom.uid import UID

    from dicom_io.pixels import frame_pixels

    pixels = np.random.default_rng(0).integers(900, 1200, (64, 64), dtype=np.uint16)
    for syntax, encode in _encoders().items():
        image = Dataset()
        image.file_meta = FileMetaDataset()
        image.set_pixel_data(pixels, "MONOCHROME2", 16)
        image.file_meta.TransferSyntaxUID = UID(syntax)
        image.PixelData = encapsulate([bytes(encode(pixels))])
        if not np.array_equal(frame_pixels(image, 0), pixels):
            raise ValueError(f"{UID(syntax).name} decodes to other pixels")
    return "Lossless JPEG, JPEG-LS, JPEG 2000, HTJ2K and RLE decode exactly."


def _decode_slide() -> str:
    import imagecodecs
    import openslide
    from pydicom import uid
    from wsidicom.codec import Decoder
    from wsidicom.geometry import Size

    tile = np.full((64, 64, 3), (200, 120, 160), np.uint8)
    for syntax, colours, frame in (
        (uid.JPEGBaseline8Bit, "YBR_FULL_422", imagecodecs.jpeg8_encode(tile)),
        (uid.JPEG2000, "YBR_ICT", imagecodecs.jpeg2k_encode(tile, codecformat="j2k")),
    ):
        decoded = Decoder.create(syntax, 3, 8, Size(64, 64), colours).decode(bytes(frame))
        if not np.allclose(np.asarray(decoded), tile, atol=3):
            raise ValueError(f"{syntax.name} decodes to other colours")
    return f"JPEG and JPEG 2000 tiles decode. OpenSlide is {openslide.__library_version__}."


def _measure_ct() -> str:
    import ecorad

    hu = np.random.default_rng(0).normal(60, 20, (3, 32, 32))
    found = ecorad.extract_arrays(hu, np.ones(hu.shape, bool), np.eye(3)[::-1], placements=1)
    if not all(1 <= k <= 5 for k in found.k.values()):
        raise ValueError("a phantom gives K values outside 1 to 5")
    return f"A phantom gives {len(found.k)} K values."


def _run_networks() -> str:
    from pathology.nuclei import Network, providers
    from pathology.tissue import TissueNetwork

    nuclei = Network()(np.full((64, 64, 3), 255, np.uint8)).nuclei()
    shares = TissueNetwork()(np.full((1, 64, 64), 255, np.uint8))
    if len(nuclei.xy_um) or not np.isclose(shares.sum(), 1, atol=0.01):
        raise ValueError("the networks misread a blank tile")
    return f"Both run. Nuclei are found with the {providers()[0]}."


def _predict() -> str:
    from nomogram import Record, load_model, predict
    from nomogram.staging import category

    model = load_model()
    patient = Record("", t_stage=category("T", "pT3"), n_stage=category("N", "pN1"), age=64)
    if predict(model, patient).estimate is None:
        raise ValueError("it gives no estimate for pT3 pN1")
    return f"{model.name} gives estimates. Its SHA-256 is {model.checksum}."


def _typeset() -> str:
    from ecorad_node.printout.blank import blank_nomogram
    from nomogram import load_model

    blank_nomogram(load_model())
    return "Typst and its fonts have made a PDF."
