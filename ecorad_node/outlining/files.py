"""A draft from files and to a file, for `ecorad outline`."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from dicom_io.ct import Volume
from dicom_io.geometry import Floats
from dicom_io.instances import find_instances
from dicom_io.tumour import Tumour
from dicom_io.volume_files import is_volume_file, write_mask_file
from ecorad import FeatureError
from ecorad_node.errors import NodeError
from ecorad_node.files import write_durably
from ecorad_node.outlining import drawing
from ecorad_node.rules.diameter import is_rectal, tumour_line
from ecorad_node.standalone import ct_images, lone_volume


def write_draft(image: Path, diameter: Sequence[float] | Path, out: Path) -> Tumour:
    """`diameter` is six numbers in mm, or the file of a viewer's measurement."""
    as_dicom = out.suffix.lower() == ".dcm"
    if not (as_dicom or out.name.endswith((".nii", ".nii.gz"))):
        raise NodeError(f"{out}: its name must end in .dcm or .nii.gz.")
    if out.exists():
        raise NodeError(f"{out}: it exists, and may hold someone's edits. Give another name.")
    if is_volume_file(image) and (as_dicom or isinstance(diameter, Path)):
        raise NodeError(f"{image}: a SEG or a viewer's measurement needs the CT as DICOM.")
    volume, ends_mm, rectal = _open(image, diameter)
    stack = drawing.stack_for(volume, ends_mm)
    try:
        tumour = drawing.draw(stack, ends_mm)
    except FeatureError as error:
        raise NodeError(f"{image}: {error}") from error
    if as_dicom:
        write_durably(
            out, drawing.encoded(tumour, drawing.draft_uid(stack, ends_mm), rectal=rectal)
        )
        return tumour
    with TemporaryDirectory() as scratch:
        whole = Path(scratch, out.name)
        write_mask_file(whole, volume, tumour, like=image if is_volume_file(image) else None)
        write_durably(out, whole.read_bytes())
    return tumour


def _open(image: Path, diameter: Sequence[float] | Path) -> tuple[Volume, Floats, bool]:
    """The CT, the ends in mm, and whether the tumour is said to be rectal."""
    if not isinstance(diameter, Path):
        ends_mm = np.reshape(diameter, (2, 3))
        return lone_volume(image, ends_mm, "a line"), ends_mm, False
    if diameter.is_dir():
        raise NodeError(f"{diameter}: a measurement is one file, and this is a folder.")
    line = tumour_line(next(find_instances([diameter])))
    return *line.on(ct_images(image)), is_rectal(line)
