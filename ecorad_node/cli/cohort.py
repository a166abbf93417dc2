"""Commands that turn folders of images into a table of features."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ecorad_node.cli.output import complain, csv_name, progress_bar, say
from ecorad_node.errors import NodeError


def draft(
    folder: Annotated[Path, Argument(help="DICOM files, or a node's data folder.")],
    out: Annotated[Path, Option(help="The manifest to write.", callback=csv_name)],
    clinical: Annotated[Path | None, Option(help="A table to join by patient_id.")] = None,
) -> None:
    """List each patient's files in a manifest."""
    from ecorad_node.cohort.draft import draft

    say(f"Listed {draft(folder, out, clinical, complain)} patients in {out}.")


def extract(
    manifest: Annotated[Path, Argument(help="A table with patient_id, ct, outline and slides.")],
    out: Annotated[Path, Option(help="The table to write.", callback=csv_name)],
    size: Annotated[int, Option(min=3, max=10, help="A square's side in pixels.")] = 4,
    placements: Annotated[
        int | None, Option(help="1 for the paper's single grid. The default is the mean of all.")
    ] = None,
    all_sizes: Annotated[
        bool, Option("--all-sizes", help="Also write K at sizes 3 to 10, to a second table.")
    ] = False,
    averaged: Annotated[bool, Option("--averaged", help="Add the avg_ features.")] = False,
    pyradiomics: Annotated[bool, Option("--pyradiomics", help="Add its features.")] = False,
    reference: Annotated[Path | None, Option(help="A site's own slide reference.")] = None,
    summaries: Annotated[
        Path | None, Option(help="A folder for files that slide-reference reads.")
    ] = None,
    jobs: Annotated[
        int | None, Option(min=1, help="Patients at once. The default is one a core.")
    ] = None,
    cluster: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler.")] = None,
    cache: Annotated[
        Path | None, Option(help="The default is ecorad-cache, beside the table.")
    ] = None,
) -> None:
    """Measure every patient of a manifest. Run it again to go on after a stop."""
    from ecorad_node.cohort import table
    from ecorad_node.cohort.extract import extract
    from ecorad_node.cohort.manifest import read_manifest
    from ecorad_node.cohort.patient import Options
    from ecorad_node.models import load_slide_reference

    if placements not in (None, 1, size * size):
        raise NodeError(f"--placements must be 1 or all {size * size}, not {placements}.")
    entries = read_manifest(manifest)
    if out.is_dir() or (out.exists() and out.samefile(manifest)):
        raise NodeError(f"{out}: --out must be a file, and not the manifest.")
    cache = cache or out.parent / "ecorad-cache"
    for folder in (out.parent, cache):  # before the long wait
        folder.mkdir(parents=True, exist_ok=True)
    grids, site = 1 if placements == 1 else None, load_slide_reference(reference)
    options = Options(
        size, grids, all_sizes, averaged, pyradiomics, site, summaries and summaries.absolute()
    )
    found = {}
    with progress_bar("Patients") as progress:
        progress(0, len(entries))
        for number, result in extract(entries, options, cache, jobs, cluster):
            found[number] = result
            progress(len(found), len(entries))
            if result.problems:
                complain(f"{entries[number].record.patient_id}: {' '.join(result.problems)}")
    results = [found[number] for number in range(len(entries))]
    if not (measured := sum(bool(each.features) for each in results)):
        raise NodeError(f"{manifest}: no patient could be measured.")
    table.write_table(out, list(table.feature_rows(entries, results)))
    say(f"Measured {measured} of {len(entries)} patients. Table: {out}")
    if troubled := sum(bool(each.problems) for each in results):
        say(f"{troubled} lack some or all features. The column {table.PROBLEMS} says why.")
    if all_sizes:
        sizes = out.with_stem(f"{out.stem}-sizes")
        table.write_table(sizes, list(table.size_rows(entries, results)))
        say(f"K by size, for train --sizes: {sizes}")


def example(
    folder: Annotated[Path, Argument(help="A new folder.")],
    patients: Annotated[int, Option(min=1, max=10_000, help="How many to draw.")] = 80,
) -> None:
    """Draw a synthetic cohort to practise on."""
    from ecorad_node.demo.cohort import write_cohort

    write_cohort(folder, patients)
    say(f"Drew {patients} SYNTHETIC patients: {folder / 'images'} and {folder / 'clinical.csv'}.")
