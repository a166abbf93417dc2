"""The codes in a report. docs/report.md lists those of the private scheme."""

from pydicom.sr.coding import Code

SCHEME = ("99ECORAD", "EcoRad Node concepts")


def _own(value: str, meaning: str) -> Code:
    return Code(value, SCHEME[0], meaning)


SIGNATURE = _own("SIGNATURE", "EcoRad signature")
PERCENTILE = _own("PERCENTILE", "Percentile in the training cohort")
CUTOFF = _own("CUTOFF", "Cut-off of the model")
OUTLINE_LOW = _own("OUTLINE-LOW", "Lowest with the outline moved by a pixel")
OUTLINE_HIGH = _own("OUTLINE-HIGH", "Highest with the outline moved by a pixel")
MORISITA = _own("MORISITA", "Morisita-Horn index")
SURVIVAL_36 = _own("OS-36", "3-year survival")
SURVIVAL_60 = _own("OS-60", "5-year survival")
EXPLORATORY_36 = _own("OS-36-EXPL", "Exploratory survival at 3 years")
EXPLORATORY_60 = _own("OS-60-EXPL", "Exploratory survival at 5 years")
LOWER_LIMIT = _own("CI95-LOW", "Lower 95% confidence limit")
UPPER_LIMIT = _own("CI95-HIGH", "Upper 95% confidence limit")
SQUARES = _own("SQUARES", "Number of squares")
TUMOUR_NUCLEI = _own("NUCLEI-TUMOUR", "Tumour nuclei")
IMMUNE_NUCLEI = _own("NUCLEI-IMMUNE", "Immune nuclei")
BED_AREA = _own("BED-AREA", "Area of the tumour bed")
DENSITY_CENTRE = _own("DENSITY-CENTRE", "Immune density in the tumour's centre")
DENSITY_MARGIN = _own("DENSITY-MARGIN", "Immune density in the invasive margin")
SITE_IMMUNE_SCORE = _own("IMMUNE-SITE", "Immune score against the site's reference")
STROMA_TUMOUR = _own("STROMA-TUMOUR", "Stroma-tumour ratio, muscle included")
BED_STROMA_TUMOUR = _own("STROMA-BED", "Stroma-tumour ratio in the tumour bed")
NECROSIS_TUMOUR = _own("NECROSIS-TUMOUR", "Necrosis-tumour ratio, mucus included")
AGE = _own("AGE", "Age at surgery")
IMMUNE_SCORE = _own("IMMUNE-SCORE", "Immune score")
STAGE = _own("TNM", "TNM stage")
STAIN = _own("STAIN", "Stain")
SUBMODEL = _own("SUBMODEL", "Submodel")
RISK_GROUP = _own("RISK-GROUP", "Risk group")
RISK_GROUPS = {
    "low": _own("RISK-LOW", "Low"),
    "intermediate": _own("RISK-MID", "Intermediate"),
    "high": _own("RISK-HIGH", "High"),
}
ASSUMPTION = _own("ASSUMPTION", "Assumption")
PROVENANCE = _own("PROVENANCE", "Provenance")
INTENDED_USE = _own("USE", "Intended use")

COMMENT = Code("121106", "DCM", "Comment")
VOLUME = Code("118565006", "SCT", "Volume")

ONE = Code("1", "UCUM", "no units")
PERCENT = Code("%", "UCUM", "%")
MILLILITRE = Code("mL", "UCUM", "mL")
SQUARE_MM = Code("mm2", "UCUM", "mm2")
PER_SQUARE_MM = Code("/mm2", "UCUM", "/mm2")
YEAR = Code("a", "UCUM", "year")


def k_value(name: str) -> Code:
    """`k_homogeneity_2.5` has the code `K-HOM-2.5`, since a code value holds 16 characters."""
    _, measure, sigma = name.split("_")
    return _own(f"K-{measure[:3].upper()}-{sigma}", name)
