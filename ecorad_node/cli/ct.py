"""The command that measures one CT."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ecorad_node.cli.output import AsJson, print_json, say
from ecorad_node.errors import NodeError

MARGIN_PX = 8  # beyond what the filters read; the child cannot ask them without loading Numba


def ct(
    image: Annotated[Path, Argument(help="A DICOM folder or file, NIfTI or NRRD.")],
    outline: Annotated[Path, Argument(help="A SEG, an RTSTRUCT or a mask.")],
    placements: Annotated[
        int | None, Option(help="1 for the paper's single grid. The default is the mean of all 16.")
    ] = None,
    segment: Annotated[
        str | None, Option(help="The segment to measure, by name or number.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Measure a tumour's 45 K values."""
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    # Loading Numba takes as long as reading the files, so each gets a core. A decoder that
    # aborts on a damaged file then takes only the child with it.
    with ProcessPoolExecutor(1, get_context("fork")) as child:
        reading = child.submit(_read_tumour, image, outline, segment)
        import ecorad
        from ecorad.definitions import MEASURES, SIGMAS

        ecorad.load_kernels()
        try:
            arrays, volume_ml = reading.result()
        except BrokenProcessPool:
            raise NodeError(f"{image}: it is damaged, and its decoder crashed.") from None
    try:
        features = ecorad.extract_arrays(*arrays, placements=placements)
    except ecorad.FeatureError as error:
        raise NodeError(f"{outline}: {error}") from error
    facts = {
        "mask_voxels": features.mask_voxels,
        "volume_ml": round(volume_ml, 3),
        "squares": features.squares,
        "placements": len(features.placements),
        "definition": ecorad.DEFINITION,
    }
    if as_json:
        print_json({"k": features.k, **facts})
        return
    say(", ".join(f"{name} {value}" for name, value in facts.items()))
    say(f"{'K at σ':12}" + "".join(f"{sigma:>7}" for sigma in SIGMAS))
    for measure in MEASURES:
        say(f"{measure:12}" + "".join(f"{features.k[f'k_{measure}_{s}']:7.2f}" for s in SIGMAS))


def _read_tumour(
    image: Path, outline: Path, segment: str | None
) -> tuple[tuple[Any, Any, Any], float]:
    from ecorad_node.standalone import open_tumour

    tumour = open_tumour(image, outline, segment)
    field = tumour.field(MARGIN_PX)
    return (tumour.hounsfield_in(field), tumour.mask[:, *field], tumour.axes_lps), tumour.volume_ml
