"""The command that drafts an outline from one diameter."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ecorad_node.cli.output import say
from ecorad_node.errors import NodeError


def outline(
    image: Annotated[Path, Argument(help="A DICOM folder or file, NIfTI or NRRD.")],
    out: Annotated[Path, Option(help="A new file: .dcm for a SEG, or .nii.gz.")],
    line: Annotated[
        str | None,
        Option(
            metavar="X,Y,Z,X,Y,Z", help="The ends of the longest diameter, in patient mm (LPS)."
        ),
    ] = None,
    measurement: Annotated[
        Path | None, Option(help="A viewer's SR or presentation state, in place of --line.")
    ] = None,
) -> None:
    """Draft a tumour's outline from one diameter, for a person to check."""
    diameter = _ends(line) if line is not None else measurement
    if diameter is None or (line and measurement):
        raise NodeError("Give either --line or --measurement.")
    from ecorad_node.outlining.files import write_draft

    tumour = write_draft(image, diameter, out)
    say(
        f"{out}: an unreviewed draft of {tumour.volume_ml:.1f} mL on {len(tumour.slices)} "
        f"slice{'s' * (len(tumour.slices) > 1)}. Check every slice before you use it."
    )


def _ends(line: str) -> list[float]:
    try:
        numbers = [float(each) for each in line.replace("−", "-").split(",")]
    except ValueError:
        numbers = []
    if len(numbers) != 6 or not all(abs(each) < 1e6 for each in numbers):
        raise NodeError(f"--line {line}: it must be six numbers in mm, as X,Y,Z,X,Y,Z.")
    return numbers
