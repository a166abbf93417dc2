"""What slide features learn from a cohort: phenotypes, intensity ranges and immune densities."""

import hashlib
import json
import math
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np

from pathology.diversity import Range
from pathology.medoids import fit_phenotypes
from pathology.nuclei import network_checksum
from pathology.phenotypes import EDGES, Floats
from pathology.slide import SlideError, Stain
from pathology.summary import REGIONS, Summary, densities, density_name
from pathology.tissue import tissue_checksum

BUNDLED = Path(__file__).parent / "models" / "reference.json"
FORMAT = 1
# Raise this with any change to the code that changes a feature's value.
VERSION = 3
LEAST_PATIENTS = 20
MOST_BYTES = 2**24
DENSITIES = [density_name(stain, region) for stain in (Stain.CD3, Stain.CD8) for region in REGIONS]


@dataclass(frozen=True)
class Reference:
    """`phenotypes` are medoids by name. `densities` were `measured_by` one version of the code."""

    phenotypes: dict[str, tuple[float, ...]]
    intensity_ranges: tuple[Range, Range]
    densities: dict[str, tuple[float, ...]] = field(default_factory=dict)
    measured_by: str = ""

    @property
    def medoids(self) -> Floats:
        return np.array(list(self.phenotypes.values()))

    def to_json(self) -> bytes:
        return (json.dumps({"format": FORMAT, **asdict(self)}, indent=1) + "\n").encode()


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:12]


def measuring_definition() -> str:
    """Changes whenever the same pixels could give other nuclei, tissue or counts."""
    return f"slides-{VERSION}-{network_checksum()[:12]}-{tissue_checksum()[:12]}"


@dataclass(frozen=True)
class Method:
    """All that slides' features depend on beside their pixels. It may be an earlier release's."""

    measuring: str
    nuclei_network_sha256: str
    tissue_network_sha256: str
    reference: Reference

    @property
    def definitions(self) -> dict[str, str]:
        """For each group of features, a text that changes whenever its values would."""
        reference, base = self.reference, self.measuring
        return {
            "morisita": base,
            "tissue": f"{base}-{_digest(reference.densities)}" if reference.densities else base,
            "phenotype": f"{base}-{_digest(reference.phenotypes)}",
            "diversity": f"{base}-{_digest(reference.intensity_ranges)}",
        }


def current_method(reference: Reference | None = None) -> Method:
    """`reference` is a site's own, in place of the bundled one."""
    checksums = network_checksum(), tissue_checksum()
    return Method(measuring_definition(), *checksums, reference or bundled_reference())


def feature_definitions(reference: Reference | None = None) -> dict[str, str]:
    return current_method(reference).definitions


@cache
def bundled_reference() -> Reference:
    return load_reference(BUNDLED)


def load_reference(path: Path) -> Reference:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise ValueError(f"it is larger than {MOST_BYTES >> 20} MiB")
        reference = parse_reference(json.loads(path.read_bytes()))
    except OSError as error:
        raise SlideError(f"{path}: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise SlideError(f"{path}: it is not a slide reference ({error}).") from error
    if reference.densities and reference.measured_by != measuring_definition():
        raise SlideError(
            f"{path}: its densities were measured as {reference.measured_by!r}, and cannot be "
            f"compared with this version's {measuring_definition()!r}. Measure its cohort again "
            "and fit a new one with `ecorad slide-reference`. Until then, do without it."
        )
    return reference


def parse_reference(content: dict) -> Reference:
    def numbers(values: Sequence[float], length: int | None = None) -> tuple[float, ...]:
        found = tuple(map(float, values))
        if not found or len(found) != (length or len(found)):
            raise ValueError("a list has the wrong length")
        if not all(0 <= each < math.inf for each in found):
            raise ValueError("a number is negative or not finite")
        return found

    if content["format"] != FORMAT:
        raise ValueError(f"its format is not {FORMAT}")
    phenotypes = {name: numbers(x, len(EDGES)) for name, x in content["phenotypes"].items()}
    keys = {name.replace("_", "") for name in phenotypes if re.fullmatch(r"[a-z0-9_]+", name)}
    if len(keys) < max(2, len(phenotypes)):
        raise ValueError("it needs two or more phenotypes with distinct names in a-z, 0-9 and _")
    (a, b), (c, d) = (numbers(each, 2) for each in content["intensity_ranges"])
    if a >= b or c >= d:
        raise ValueError("an intensity range is empty")
    cohort = {x: numbers(content["densities"][x]) for x in DENSITIES if content["densities"]}
    return Reference(phenotypes, ((a, b), (c, d)), cohort, str(content["measured_by"]))


def intensity_range(histograms: Sequence[Sequence[int]]) -> Range:
    """From the 1st to the 99th percentile of the nuclei."""
    below = np.cumsum(np.sum(histograms, axis=0))
    low, high = np.searchsorted(below, np.array([0.01, 0.99]) * below[-1]).tolist()
    return float(low), float(high + 1)


def fit_reference(patients: Sequence[Sequence[Summary]]) -> tuple[Reference, list[str]]:
    """Refit each part for which enough patients have slides, and say what was done."""
    reference, said = bundled_reference(), []
    with_he = [found for slides in patients if (found := [x for x in slides if x.tiles])]
    if len(with_he) >= LEAST_PATIENTS:
        phenotypes = fit_phenotypes([[t for x in slides for t in x.tiles] for slides in with_he])
        inside, ring = (
            intensity_range([x.intensities[i] for slides in with_he for x in slides])
            for i in (0, 1)
        )
        reference = Reference(phenotypes, (inside, ring))
        said.append(f"{len(with_he)} patients give the phenotypes {', '.join(phenotypes)}.")
    else:
        said.append(f"{len(with_he)} patients have H&E with tumour: the bundled phenotypes stay.")
    rows = [densities(each, Stain.CD3) | densities(each, Stain.CD8) for each in patients]
    whole = [row for row in rows if not any(isinstance(x, str) for x in row.values())]
    if len(whole) >= LEAST_PATIENTS:
        cohort = {name: tuple(sorted(float(row[name]) for row in whole)) for name in DENSITIES}
        reference = replace(reference, densities=cohort, measured_by=measuring_definition())
        said.append(f"{len(whole)} patients give the densities for the immune score.")
    else:
        said.append(f"{len(whole)} patients have all four densities: there is no immune score.")
    if max(len(with_he), len(whole)) < LEAST_PATIENTS:
        raise SlideError(" ".join([f"A reference needs {LEAST_PATIENTS} patients.", *said]))
    return reference, said
