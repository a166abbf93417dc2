"""A patient's features, from the summaries of their slides, under a cohort table's names."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pathology import diversity
from pathology.morisita import Morisita, counts_of, horn_index, morisita, undefined_because
from pathology.phenotypes import phenotype_ratios
from pathology.reference import Reference
from pathology.slide import Stain
from pathology.summary import REGIONS, Summary, densities, density_name
from pathology.tessellation import Tessellation
from pathology.tissue import SOLID

IMMUNE_SCORE = "tissue_immune_score"
# CD3 comes first, as the one with prognostic evidence.
STAIN_ORDER = (Stain.CD3, Stain.CD8, Stain.HE)

# A feature's value, or the reason why it has none.
Values = dict[str, float | str]


@dataclass(frozen=True)
class StainFeatures:
    """What all slides with one stain give together. `missing` has the reason for each None."""

    morisita: Morisita
    features: dict[str, float | None]
    missing: dict[str, str]
    areas_mm2: dict[str, float]
    notes: tuple[str, ...]


def pool(
    summaries: Sequence[Summary],
    reference: Reference,
    tessellation: Tessellation = Tessellation.SQUARES,
) -> dict[Stain, StainFeatures]:
    """Pool each stain's slides, leaving out the unusable. `tessellation` is that of `morisita`.

    The immune score stands with CD3, if the reference has densities to rank against.
    """
    pooled = {}
    for stain in STAIN_ORDER:
        slides = [each for each in summaries if each.stain is stain]
        if not slides:
            continue
        used = [each for each in slides if not each.unusable]
        index = morisita(x for each in used for x in each.polygons(tessellation))
        values = _indices(used, stain) | densities(used, stain)
        if stain is Stain.HE:
            values |= _tissue_ratios(_areas(used)) | _phenotypes(used, reference)
            values |= diversity.diversity_features([each.tallies for each in used])
        notes = [note for each in slides for note in each.notes]
        reasons = sorted(each.unusable for each in slides if each.unusable)
        if used:
            notes += [f"A slide is left out. {reason}" for reason in reasons]
        else:
            index = replace(index, notes=tuple(dict.fromkeys(reasons)))
            values = dict.fromkeys(values, reasons[0])
        if stain is Stain.CD3 and reference.densities:
            values[IMMUNE_SCORE] = immune_score(summaries, reference)
        pooled[stain] = StainFeatures(
            morisita=index,
            features={k: None if isinstance(v, str) else v for k, v in values.items()},
            missing={k: v for k, v in values.items() if isinstance(v, str)},
            areas_mm2=_areas(used or slides),
            notes=tuple(sorted(set(notes))),
        )
    return pooled


def percentile(value: float, cohort: Sequence[float]) -> float:
    """The share of the cohort that lies below, with ties counted by half."""
    return float(np.mean(np.sign(value - np.array(cohort))) + 1) / 2


def immune_score(summaries: Sequence[Summary], reference: Reference) -> float | str:
    """The mean percentile of the CD3 and CD8 densities in centre and margin."""
    percentiles = []
    for stain in (Stain.CD3, Stain.CD8):
        found = densities(summaries, stain)
        for region in REGIONS:
            name = density_name(stain, region)
            if isinstance(value := found[name], str):
                return f"It needs the {stain.label} density in the {region}."
            percentiles.append(percentile(value, reference.densities[name]))
    return float(np.mean(percentiles))


def _areas(slides: Sequence[Summary]) -> dict[str, float]:
    total: Counter[str] = Counter()
    for each in slides:
        total.update(each.areas_mm2)
    return {name: round(area, 6) for name, area in total.items()}


def _indices(slides: Sequence[Summary], stain: Stain) -> Values:
    values: Values = {}
    for way, suffix in ((Tessellation.SQUARES, ""), (Tessellation.VORONOI, "_voronoi")):
        counts = counts_of(x for each in slides for x in each.polygons(way))
        values[f"morisita_{stain}{suffix}"] = undefined_because(counts) or horn_index(counts)
    return values


def _tissue_ratios(areas_mm2: Mapping[str, float]) -> Values:
    def share(part: str, *rest: str) -> float | str:
        whole = sum(areas_mm2.get(name, 0) for name in sorted({part, *rest}))
        return areas_mm2[part] / whole if whole else "There is none of the tissue that it compares."

    solid = [each.name.lower() for each in SOLID]
    return {
        **{f"tissue_{name}_ratio": share(name, *solid) for name in solid},
        "tissue_stroma_tumour_ratio": share("stroma_or_muscle", "tumour"),
        "tissue_bed_stroma_tumour_ratio": share("stroma_in_bed", "tumour_in_bed"),
        "tissue_necrosis_tumour_ratio": share("necrosis_or_mucus", "tumour"),
    }


def _phenotypes(slides: Sequence[Summary], reference: Reference) -> Values:
    names = [f"phenotype_{name}" for name in reference.phenotypes]
    tiles = [tile for each in slides for tile in each.tiles]
    if not tiles:
        return dict.fromkeys(names, "No tile has enough nuclei for a graph.")
    # Rounded, so that the order in which slides are summed cannot show.
    ratios = np.round(phenotype_ratios(tiles, reference.medoids), 9)
    return dict(zip(names, ratios.tolist(), strict=True))
