"""The commands that measure slides, and that fit a site's reference to them."""

from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from typer import Argument, Option

from ecorad_node.cli.output import AsJson, print_json, progress_bar, say
from ecorad_node.errors import NodeError

if TYPE_CHECKING:
    from ecorad_node.slides.run import Job, Measured
    from pathology import Stain, StainFeatures

T = TypeVar("T")


class StainName(StrEnum):
    """`pathology.Stain`, which is too slow to load for the sake of --help."""

    HE = "he"
    CD3 = "cd3"
    CD8 = "cd8"


def _file(help: str) -> Any:
    return Option(help=help, metavar="FILE")


def slide(
    paths: Annotated[
        list[Path],
        Argument(help="One patient's slides: DICOM folders or files, scanners' files or pictures."),
    ],
    stain: Annotated[
        list[StainName] | None,
        Option(
            case_sensitive=False,
            help="Once, or once for each slide. The default is the header's stain, or else H&E.",
        ),
    ] = None,
    mpp: Annotated[float | None, Option(help="µm for each pixel, at full resolution.")] = None,
    outline: Annotated[
        list[Path] | None, _file("The tumour bed, as GeoJSON or DICOM. Once for each slide.")
    ] = None,
    tessellation: Annotated[
        Literal["squares", "voronoi"], Option(help="What the index counts nuclei in.")
    ] = "squares",
    detector: Annotated[
        Literal["network", "classical"], Option(help="Classical needs no training; CD3, CD8 only.")
    ] = "network",
    reference: Annotated[Path | None, _file("A site's own, from `ecorad slide-reference`.")] = None,
    threads: Annotated[
        int | None, Option(min=1, max=256, help="The default is all cores, up to 12.")
    ] = None,
    cells: Annotated[Path | None, _file("Write every nucleus as CSV.")] = None,
    geojson: Annotated[Path | None, _file("Write the bed and every nucleus for QuPath.")] = None,
    dicom: Annotated[Path | None, Option(help="Write them as DICOM.", metavar="DIR")] = None,
    overview: Annotated[Path | None, _file("Draw the bed, cells and squares as PNG.")] = None,
    phenotype_map: Annotated[Path | None, _file("Draw the phenotypes as PNG.")] = None,
    summary: Annotated[Path | None, _file("Keep the counts for `ecorad slide-reference`.")] = None,
    as_json: AsJson = False,
) -> None:
    """Measure the tissue, the Morisita-Horn index, phenotypes and nuclear diversity of slides."""
    import pathology
    from ecorad_node.slides.inputs import check_together
    from ecorad_node.slides.run import Exports, Job, check_writable, measure

    exports = Exports(cells, geojson, dicom, overview, phenotype_map)
    given = [*paths, *(outline or ()), reference]
    check_writable(given, [cells, geojson, overview, phenotype_map, summary], dicom)
    if len(paths) > 1:
        if exports != Exports():
            raise NodeError("Cells and pictures can be written for only one slide at a time.")
        check_together(paths, mpp)
    named = [pathology.Stain(each) for each in stain or ()]
    stains = _for_each(paths, named * len(paths) if len(named) == 1 else named, "--stain")
    site = pathology.load_reference(reference) if reference else None
    job = Job(
        spacing_um=mpp,
        reference=site or pathology.bundled_reference(),
        tessellation=pathology.Tessellation(tessellation),
        options=pathology.Options(pathology.Detector(detector), threads=threads),
        exports=exports,
    )
    if job.reference.densities and detector != "network":
        raise NodeError(f"{reference}: its densities are the network's, not this detector's.")
    with progress_bar("Opening") as advance:

        def show(step: str, done: int, total: int) -> None:
            advance(done, total, step)

        inputs = zip(paths, stains, _for_each(paths, outline, "--outline"), strict=True)
        measured = [measure(*each, job, show) for each in inputs]
    summaries = [each.summary for each in measured]
    if summary:
        from ecorad_node.slides.summaries import write_summaries

        write_summaries(summary, summaries, job.options.detector)
    pooled = pathology.pool(summaries, job.reference, job.tessellation)
    if as_json:
        print_json(_as_json(pooled, measured, job))
    else:
        for each in pooled.items():
            _describe(*each)


def slide_reference(
    summaries: Annotated[
        list[Path], Argument(help="A file from `ecorad slide --summary` for each patient.")
    ],
    out: Annotated[Path, _file("Where to write the reference.")],
) -> None:
    """Fit phenotypes, intensity ranges and immune percentiles to a site's cohort."""
    import pathology
    from ecorad_node.slides.run import check_writable
    from ecorad_node.slides.summaries import read_summaries

    check_writable(summaries, [out])
    patients = {path.resolve(): read_summaries(path) for path in summaries}
    reference, said = pathology.fit_reference(list(patients.values()))
    out.write_bytes(reference.to_json())
    for sentence in said:
        say(sentence)


def _for_each(paths: list[Path], values: list[T] | None, option: str) -> list[T | None]:
    if values and len(values) != len(paths):
        raise NodeError(
            f"There are {len(paths)} slides, and {option} is given {len(values)} times."
        )
    return [*values] if values else [None] * len(paths)


def _as_json(
    pooled: "dict[Stain, StainFeatures]", measured: "list[Measured]", job: "Job"
) -> dict[str, Any]:
    """The keys about the index describe the first stain of CD3, CD8 and H&E."""
    import pathology

    stain, first = next(iter(pooled.items()))
    index, own = first.morisita, [each for each in measured if each.summary.stain is stain]
    missing = {} if index.value is not None else {"morisita": index.notes[0]}
    return {
        "features": {"morisita": index.value}
        | {name: value for each in pooled.values() for name, value in each.features.items()},
        "missing": missing | {k: v for each in pooled.values() for k, v in each.missing.items()},
        "morisita_interval": index.interval,
        "morisita_share_high": index.share_high,
        "stain": stain,
        "spacing_um": own[0].spacing_um,
        "nuclei": sum(each.nuclei for each in own),
        "areas_mm2": first.areas_mm2,
        "notes": [*index.notes, *(note for each in pooled.values() for note in each.notes)],
        "tessellation": job.tessellation,
        "detector": job.options.detector,
        "network_sha256": pathology.network_checksum(),
        "tissue_network_sha256": pathology.tissue_checksum(),
        "definitions": pathology.feature_definitions(job.reference),
        "squares": [asdict(x) for each in own for x in each.summary.polygons(job.tessellation)],
    }


def _describe(stain: "Stain", found: "StainFeatures") -> None:
    index, areas, value = found.morisita, found.areas_mm2, "undefined"
    if index.interval:
        value = f"{index.value:.3f} (95% CI {index.interval[0]:.3f} to {index.interval[1]:.3f})"
    say(f"Morisita-Horn index on {stain.label}: {value}")
    say(
        f"{index.tumour_nuclei} tumour and {index.immune_nuclei} immune nuclei "
        f"in {index.squares} squares."
    )
    say(f"The tumour bed is {areas['bed']:.2f} mm², in {areas['tissue']:.2f} mm² of tissue.")
    for note in (*index.notes, *found.notes):
        say(note)
    for name, number in found.features.items():
        if areas["bed"] and name.startswith(("tissue_", "phenotype_")):
            say(f"  {name:<40}{found.missing[name] if number is None else f'{number:.3f}'}")
