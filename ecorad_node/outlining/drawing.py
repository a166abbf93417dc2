"""Runs the drafting code on a CT, and writes outlines in the node's name."""

import numpy as np
from pydicom.sr.coding import Code

from dicom_io.ct import Volume
from dicom_io.geometry import Floats
from dicom_io.reports.content import derived_uid
from dicom_io.segmentation import Authorship, encode_outline
from dicom_io.stacks import Stack
from dicom_io.tumour import Tumour
from ecorad import drafting
from ecorad_node.software import SOFTWARE

RECTUM = Code("34402009", "SCT", "Rectum")
REACH_DIAMETERS, REACH_MM = 1.4, 5  # a draft looks no further from its line


def stack_for(volume: Volume, ends_mm: Floats) -> Stack:
    length_mm = float(np.linalg.norm(ends_mm[1] - ends_mm[0]))
    return Stack.around(volume, ends_mm, REACH_DIAMETERS * length_mm + REACH_MM)


def draw(stack: Stack, ends_mm: Floats) -> Tumour:
    """A line that is no tumour's diameter raises `ecorad.FeatureError`."""
    return stack.tumour(drafting.draft_array(*stack.block(), stack.straightened(ends_mm)))


def draft_uid(stack: Stack, ends_mm: Floats) -> str:
    """The same line on the same images makes the same draft, whichever file it came in."""
    images = [each.instance for each in stack.slices if each.instance]
    line = repr(sorted((ends_mm.round(1) + 0).tolist()))
    return derived_uid(drafting.METHOD, line, repr(images[0].patient), *(x.uid for x in images))


def encoded(
    tumour: Tumour, uid: str, approved_by: str | None = None, *, rectal: bool = False
) -> bytes:
    """A rectal tumour is marked as one, since its estimate needs more of the clinical record."""
    by = Authorship(SOFTWARE, drafting.METHOD, approved_by)
    return encode_outline(tumour, uid, by, RECTUM if rectal else None)
