"""Runs Typst. Text reaches a template as JSON, so that nothing in it is ever read as markup."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import typst
from numpy.typing import NDArray

from ecorad_node.printout.fonts import FAMILIES, font_file, printable
from ecorad_node.settings import Paper

TEMPLATES = Path(__file__).parent / "templates"
PAPERS = {"A4": "a4", "Letter": "us-letter"}
MOST_CHARACTERS = 1000  # of one text
SCREEN_PPI = 101.6  # four pixels to the millimetre


@dataclass(frozen=True)
class Graphic:
    """A drawing or a picture of our own making, for a template to place."""

    svg: str


def pdf(template: str, content: Mapping[str, Any], paper: Paper) -> bytes:
    """PDF/A-2b."""
    content = {**content, "paper": PAPERS[paper]}
    # Orthanc takes a last byte that is no line end for DICOM's padding, and drops it.
    return _compile(template, content, format="pdf", pdf_standards="a-2b").rstrip() + b"\n"


def raster(template: str, content: Mapping[str, Any]) -> NDArray[np.uint8]:
    """The RGB pixels of a template that has one page."""
    png = _compile(template, content, format="png", ppi=SCREEN_PPI)
    return np.asarray(cv2.imdecode(np.frombuffer(png, "u1"), cv2.IMREAD_COLOR_RGB), "u1")


@cache
def _fonts() -> typst.Fonts:
    return typst.Fonts(False, False, [font_file(each).parent for each in FAMILIES])


def _compile(template: str, content: Mapping[str, Any], **options: Any) -> bytes:
    def attempt(ascii_only: bool) -> Any:
        plain = _plain({**content, "fonts": list(FAMILIES)}, ascii_only)
        return typst.compile(
            TEMPLATES / f"{template}.typ",
            font_paths=_fonts(),
            ignore_system_fonts=True,
            sys_inputs={"content": json.dumps(plain)},
            **options,
        )

    try:
        return attempt(ascii_only=False)
    except typst.TypstError:  # such as a letter with an accent that only another font has
        return attempt(ascii_only=True)


def _plain(value: Any, ascii_only: bool) -> Any:
    match value:
        case Graphic():
            return value.svg
        case str():
            cut = value[:MOST_CHARACTERS] + "…" * (len(value) > MOST_CHARACTERS)
            return printable(cut, ascii_only=ascii_only)
        case Mapping():
            return {key: _plain(each, ascii_only) for key, each in value.items()}
        case list() | tuple():
            return [_plain(each, ascii_only) for each in value]
    return value
