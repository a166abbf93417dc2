"""What is kept of a slide: the counts from which its features, or a pool's, are worked out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pathology import diversity, grid
from pathology.analysis import SlideAnalysis
from pathology.artefacts import Artefact
from pathology.morisita import Square
from pathology.nuclei import Kind
from pathology.phenotypes import GraphTile, graph_tiles
from pathology.slide import Mask, Stain
from pathology.tessellation import Tessellation, tessellate
from pathology.tiling import workers
from pathology.tissue import SOLID, Tissue

REGIONS = ("centre", "margin")
LEAST_REGION_MM2 = 0.1


@dataclass(frozen=True)
class Summary:
    """It holds nothing but areas and notes if the slide is `unusable`.

    `immune` counts nuclei by region. The last three are for H&E: `tallies` has one for each of
    `diversity.MEASUREMENTS`, and `intensities` a histogram for each of the last two.
    """

    stain: Stain
    areas_mm2: dict[str, float]
    notes: tuple[str, ...] = ()
    unusable: str | None = None
    squares: tuple[Square, ...] = ()
    voronoi: tuple[Square, ...] = ()
    immune: dict[str, int] = field(default_factory=dict)
    tiles: tuple[GraphTile, ...] = ()
    tallies: tuple[diversity.Tally, ...] = ()
    intensities: tuple[tuple[int, ...], ...] = ()

    def polygons(self, way: Tessellation) -> tuple[Square, ...]:
        return self.squares if way is Tessellation.SQUARES else self.voronoi


def summarise(
    found: SlideAnalysis,
    intensity_ranges: tuple[diversity.Range, diversity.Range],
    threads: int | None = None,
) -> Summary:
    cells, regions, areas_mm2 = found.nuclei, found.regions, grid.window_areas_mm2(found.extent_um)
    areas = {name: round(float(areas_mm2[mask].sum()), 6) for name, mask in _masks(found).items()}
    summary = Summary(found.stain, areas, found.notes, found.unusable)
    if found.unusable:
        return summary
    immune = grid.counts(cells.xy_um[cells.kind == Kind.IMMUNE], found.tissue.shape)
    with workers(threads) as pool:
        squares, voronoi = (pool.submit(tessellate, cells, regions, way) for way in Tessellation)
        if found.stain is Stain.HE:
            varied = pool.submit(_with_diversity, summary, found, intensity_ranges)
            tiles = graph_tiles(cells, np.isin(found.tissue, SOLID), areas_mm2, threads)
            summary = replace(varied.result(), tiles=tiles)
    return replace(
        summary,
        squares=squares.result().counts,
        voronoi=voronoi.result().counts,
        immune={name: int(immune[getattr(regions, name)].sum()) for name in REGIONS},
    )


def _with_diversity(
    summary: Summary, found: SlideAnalysis, intensity_ranges: Sequence[diversity.Range]
) -> Summary:
    cells = found.nuclei
    in_bed = found.regions.bed[grid.places(cells.xy_um)]
    measured, cluster = cells.measurements[in_bed], diversity.clusters(cells.xy_um[in_bed])
    intensities = diversity.intensities(measured[:, -2:]).T
    columns = zip(
        (*measured[:, :-2].T, *intensities),
        (*diversity.SHAPE_RANGES.values(), *intensity_ranges),
        strict=True,
    )
    return replace(
        summary,
        tallies=tuple(diversity.tally(values, limits, cluster) for values, limits in columns),
        intensities=tuple(map(diversity.histogram, intensities)),
    )


def density_name(stain: Stain, region: str) -> str:
    return f"tissue_{stain}_density_{region}"


def densities(summaries: Sequence[Summary], stain: Stain) -> dict[str, float | str]:
    """Immune nuclei per mm² in each region of one stain's slides, or why that is undefined."""
    slides = [each for each in summaries if each.stain is stain and not each.unusable]
    found: dict[str, float | str] = {}
    for region in REGIONS:
        area_mm2 = math.fsum(each.areas_mm2[region] for each in slides)
        found[density_name(stain, region)] = (
            sum(each.immune[region] for each in slides) / area_mm2
            if area_mm2 >= LEAST_REGION_MM2
            else f"The tumour has less than {LEAST_REGION_MM2} mm² of {region}."
        )
    return found


def _masks(found: SlideAnalysis) -> dict[str, Mask]:
    regions = found.regions
    return {
        "tissue": found.tissue != Tissue.BACKGROUND,
        **{x.name.lower(): found.tissue == x for x in (*SOLID, Tissue.NORMAL_MUCOSA, Tissue.FAT)},
        **{x.name.lower(): found.artefacts == x for x in Artefact if x is not Artefact.NONE},
        **{name: getattr(regions, name) for name in ("bed", *REGIONS)},
        "tumour_in_bed": regions.bed & (found.tissue == Tissue.TUMOUR),
        "stroma_in_bed": regions.bed & (found.tissue == Tissue.STROMA_OR_MUSCLE),
    }
