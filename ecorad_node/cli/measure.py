"""Commands that measure one CT or one slide."""

import csv
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from ecorad_node.cli.output import AsJson, print_json, say
from ecorad_node.errors import NodeError

if TYPE_CHECKING:
    from pathology import Nuclei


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
    return (tumour.hounsfield(), tumour.mask, tumour.axes_lps), tumour.volume_ml


def slide(
    path: Annotated[Path, Argument(help="A DICOM folder or file, a scanner's file or a picture.")],
    stain: Annotated[
        Literal["he", "cd3", "cd8"] | None,
        Option(case_sensitive=False, help="The default is the header's stain, or else H&E."),
    ] = None,
    mpp: Annotated[float | None, Option(help="µm for each pixel, at full resolution.")] = None,
    cells: Annotated[Path | None, Option(help="Write every nucleus to this CSV file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Measure a slide's Morisita-Horn index of tumour and immune nuclei."""
    from rich.console import Console
    from rich.progress import Progress

    import pathology
    from ecorad_node.standalone import open_slide

    if cells and (cells.is_dir() or not cells.parent.is_dir()):  # before the long wait
        raise NodeError(f"{cells}: no file can be written there.")
    terminal = Console(stderr=True)
    bar = Progress(console=terminal, transient=True, disable=not terminal.is_terminal)
    with open_slide(path, mpp) as (opened, named), bar:
        used = pathology.Stain(stain or named or "he")
        task = bar.add_task("Finding nuclei")
        found = pathology.analyse(
            opened, used, lambda done, total: bar.update(task, completed=done, total=total)
        )
    if cells:
        _write_cells(cells, found.nuclei)
    index = pathology.morisita(found.squares)
    notes = [*index.notes, *([] if stain or named else ["No stain is named, so H&E is assumed."])]
    if as_json:
        print_json(
            {
                "features": {"morisita": index.value},
                "morisita_interval": index.interval,
                "morisita_share_high": index.share_high,
                "stain": used,
                "spacing_um": opened.spacing_um,
                "nuclei": len(found.nuclei.kind),
                "notes": notes,
                "network_sha256": pathology.network_checksum(),
                "squares": [asdict(square) for square in found.squares],
            }
        )
        return
    value = "undefined"
    if index.interval:
        value = f"{index.value:.3f} (95% CI {index.interval[0]:.3f} to {index.interval[1]:.3f})"
    say(f"Morisita-Horn index on {used.label}: {value}")
    say(
        f"{index.tumour_nuclei} tumour and {index.immune_nuclei} immune nuclei "
        f"in {index.squares} squares."
    )
    for note in notes:
        say(note)


def _write_cells(path: Path, nuclei: "Nuclei") -> None:
    from pathology import Kind

    names = [kind.name.lower() for kind in Kind]
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["x_um", "y_um", "kind"])
        writer.writerows(
            (x, y, names[k]) for (x, y), k in zip(nuclei.xy_um, nuclei.kind, strict=True)
        )
