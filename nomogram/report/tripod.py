"""Which items of the TRIPOD+AI checklist (Collins et al. 2024) a report covers."""

from nomogram.model import Model
from nomogram.report.document import Table

YES, PART, NO = "covered", "in part", "for the authors"


def checklist(model: Model, trained: bool, validated: bool) -> Table:
    items = [
        ("Title", NO, ""),
        ("Abstract", NO, "The verdict gives the main result."),
        ("Background", NO, ""),
        ("Objectives", NO, ""),
        ("Data", NO, "Give the sources, and the dates of surgery and follow-up."),
        ("Participants", PART, "The flow gives the exclusions. Add the setting and treatments."),
        ("Data preparation", PART, "The model section names dropped columns and definitions."),
        ("Outcome", PART, "It is defined under Patients. Add how deaths were found."),
        ("Predictors", PART, "The model section lists them. Add the scanners and the readers."),
        ("Sample size", PART, "Patients and deaths are counted. Add why they suffice."),
        ("Missing data", YES, "The flow, the cohort table and each Cox table."),
        ("Analytical methods", YES, "The model section, and each caption."),
        ("Class imbalance", YES, "Nothing is resampled or weighted to balance the outcome."),
        ("Fairness", NO, "No subgroup is analysed. Validate on each subgroup's table."),
        ("Model output", YES, "Survival at 3 and 5 years, and the risk groups with their limits."),
        ("Training against evaluation", PART if validated else NO, "Add differences of setting."),
        ("Ethical approval", NO, ""),
        (
            "Open science",
            PART,
            "The model's checksum and software are named. Add funding and data.",
        ),
        ("Patient and public involvement", NO, ""),
        ("Participants, as found", YES, "The flow and the cohort table."),
        ("Model development", YES, "Patients and deaths are given for each model."),
        ("Model specification", YES, "Weights, coefficients, baselines and the nomogram."),
        (
            "Model performance",
            PART,
            f"Given for each cohort{', and by bootstrap' * trained}. Add subgroups.",
        ),
        (
            "Model updating",
            PART if model.parent else NO,
            "The parent is named." if model.parent else "The model has not been recalibrated.",
        ),
        ("Interpretation", PART, "The verdict. Add other studies' findings."),
        ("Limitations", NO, ""),
        ("Usability in current care", NO, ""),
    ]
    return Table(
        "tripod-ai",
        "The 27 items of TRIPOD+AI (Collins et al., BMJ 2024), and what this report supplies.",
        ["Item", "Topic", "State", "Where, or what to add"],
        [(number, *item) for number, item in enumerate(items, 1)],
    )
