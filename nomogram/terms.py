"""What can enter a model, and what people call it."""

import re

STAGE_TERMS = ("t_stage", "n_stage")
CLINICAL_TERMS = (*STAGE_TERMS, "age")
SCORE_TERMS = ("immune_score", "morisita_cd3")
# Each group of features gives one signature, and is known by the prefix of its columns.
PREFIXES = {
    "ecorad": "k_",
    "tissue": "tissue_",
    "phenotype": "phenotype_",
    "diversity": "diversity_",
    "avg": "avg_",
    "pyradiomics": "pyradiomics_",
}
COMPARISON_GROUPS = ("avg", "pyradiomics")
SECOND_READER = "reader2_"

LABELS = {
    "t_stage": "T",
    "n_stage": "N",
    "age": "age",
    "immune_score": "immune score",
    "morisita_cd3": "Morisita-Horn index",
    "ecorad": "EcoRad",
    "tissue": "tissue signature",
    "phenotype": "phenotype signature",
    "diversity": "diversity signature",
    "avg": "volume-averaged signature",
    "pyradiomics": "pyradiomics signature",
}
_BASES = {"clinical": CLINICAL_TERMS, "stage": STAGE_TERMS}


def feature_name(header: str) -> str:
    """`K Energy 2.5` is the feature `k_energy_2.5`."""
    return re.sub(r"[\s_-]+", "_", header.strip()).casefold()


def group_of(feature: str) -> str | None:
    return next((group for group, prefix in PREFIXES.items() if feature.startswith(prefix)), None)


def is_imaging(term: str) -> bool:
    """The immune score is not: it comes with the clinical record."""
    return term in PREFIXES or term == "morisita_cd3"


def submodel_name(terms: list[str] | tuple[str, ...]) -> str:
    base = "clinical" if "age" in terms else "stage"
    return "+".join([base, *(term for term in terms if term not in CLINICAL_TERMS)])


def describe(submodel: str) -> str:
    """`clinical+ecorad` is `T, N, age, EcoRad`."""
    base, *rest = submodel.split("+")
    return ", ".join(LABELS[term] for term in (*_BASES[base], *rest))
