"""Whom the model speaks for: adults with resected stage I to III cancer, untreated before."""

from nomogram.anatomy import Site
from nomogram.records import Record

YOUNGEST = 18


def exclusions(record: Record, *, metastatic: bool = False) -> list[str]:
    """The ways in which a patient lies outside the population. `metastatic` admits stage IV."""
    t, n, m, stage = record.t_stage, record.n_stage, record.m_stage, record.stage
    reasons = []
    if not metastatic and ((m and m.value == "1") or (stage and stage.value == "4")):
        reasons.append("distant metastasis (M1 or stage IV)")
    if stage and stage.value == "0":
        reasons.append("stage 0")
    for each in filter(None, (t, n, m, stage)):
        if "y" in each.prefix:
            reasons.append(f"{each.label} was staged after neoadjuvant treatment")
        elif "r" in each.prefix:
            reasons.append(f"{each.label} is the stage of a recurrence")
        elif "c" in each.prefix and each is not m:  # M0 is always a clinical finding
            reasons.append(f"{each.label} is a clinical stage, not a pathological one")
    if t and t.value in ("is", "0"):
        reasons.append(f"{t.label} is not an invasive tumour")
    reasons += [f"{each.label} was not assessed" for each in (t, n) if each and each.value == "x"]
    if t and t.multiple:
        reasons.append(f"{t.label} means several primary tumours")
    if record.neoadjuvant:
        reasons.append("neoadjuvant treatment")
    if record.site is Site.ELSEWHERE:
        reasons.append("the tumour lies outside the colon and rectum")
    if record.age is not None and record.age < YOUNGEST:
        reasons.append(f"younger than {YOUNGEST}")
    if record.exclusion:
        reasons.append(f"a stated exclusion ({record.exclusion})")
    return reasons


def missing(record: Record) -> list[str]:
    """The columns that must be filled before there can be an estimate."""
    needed = ["t_stage", "n_stage", "age"] + ["neoadjuvant"] * (record.site is Site.RECTUM)
    return [name for name in needed if getattr(record, name) is None]


def assumptions(record: Record) -> list[str]:
    """What an estimate takes for granted because the record is silent."""
    assumed = []
    if (record.m_stage is None or record.m_stage.value == "x") and record.stage is None:
        assumed.append("No distant metastasis (M0).")
    if record.neoadjuvant is None:
        assumed.append("No treatment before surgery.")
    if any(each and "p" not in each.prefix for each in (record.t_stage, record.n_stage)):
        assumed.append("T and N are pathological stages.")
    return assumed
