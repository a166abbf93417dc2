"""The command that measures one slide."""

import csv
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from ecorad_node.cli.output import AsJson, print_json, say
from ecorad_node.errors import NodeError

if TYPE_CHECKING:
    from pathology import Nuclei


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
