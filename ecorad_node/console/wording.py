"""Says in a clinician's words what the node keeps in its own."""

import re
from collections.abc import Callable
from datetime import date, datetime
from typing import Any

from dicom_io.attributes import SEXES, first_date, person_name
from ecorad_node.rules.rulings import Approval

STATES = {
    "needs-review": "Needs review",
    "needs-stage": "Needs stage",
    "held": "Held",
    "failed": "Failed",
    "waiting": "Waiting",
    "busy": "In progress",
    "queued": "Queued",
    "running": "Running",
    "reported": "Reported",
    "withdrawn": "Withdrawn",
    "expired": "Expired",
}
FIELDS = {
    "t_stage": "T",
    "n_stage": "N",
    "m_stage": "M",
    "age": "Age at surgery",
    "surgery_date": "Date of surgery",
    "site": "Site",
    "neoadjuvant": "Treatment before surgery",
    "stage": "Stage group",
    "immune_score": "Immune score",
    "accession": "Specimen's accession number",
    "birth_date": "Date of birth",
    "exclusion": "Reason to exclude",
}
ROLES = {"ct": "CT", "outline": "Outline", "slide": "Slide", "measurement": "Measurement"}
OUTPUTS = {
    "sr": "Structured Report",
    "pdf": "Printout",
    "summary": "Summary picture",
    "subregions": "Sub-region series",
    "fhir": "FHIR",
    "json": "JSON",
    "outline": "Outline",
}
# A redirect names one of these, so that no address can put words on a page.
DONE = {
    "ended": "Your session had ended, so nothing was saved. Log in and try again.",
    "out": "You have logged out.",
    "password": "Your password has been changed.",
    "saved": "The clinical record has been saved.",
    "decided": "Your decision has been recorded.",
    "approved": "The outline is approved. It goes to the PACS, and the case is scored with it.",
    "removed": "The user has been removed.",
}
_PLAIN = {
    r"\bt_stage\b": "T",
    r"\bn_stage\b": "N",
    r"\bsurgery_date or accession\b": "the date of surgery or the specimen's accession number",
    r"\bneoadjuvant(?= in the| \()": "treatment before surgery",
    r" `ecorad retry` runs it again\.": "",
    r"^Waiting for: An?\b": lambda match: match[0].replace(": A", " a"),
    r"^Waiting for: The\b": "Waiting for the",
    r"^Waiting for:": "Waiting for",
    r"(?<=machine's outline), outline [\d.]*\d": "",
    # These name one file, where the page lists series.
    r"(between|and) CT [\d.]+\d": r"\1 a CT image",
    r"(between|and) slide [\d.]+\d": r"\1 a slide",
    r"\b\d+(\.\d+){2,}(?<=[\d.]{20})": lambda match: short_uid(match[0]),
    r"^(outline|slide|measurement)\b": lambda match: match[0].capitalize(),
}


def plain(sentence: str) -> str:
    """A line for the operator, without column names, commands and long UIDs."""
    for pattern, replacement in _PLAIN.items():
        sentence = re.sub(pattern, replacement, sentence)  # type: ignore[call-overload]
    return sentence


def short_uid(uid: str) -> str:
    return f"…{uid[-8:]}" if len(uid) > 12 else uid


def day(value: date | str | None) -> str:
    """With the month as a word, so that no reader swaps it with the day."""
    found = first_date(value) if isinstance(value, str) else value
    return f"{found.day} {found:%b %Y}" if found else ""


def moment(seconds: float | None) -> str:
    at = datetime.fromtimestamp(seconds) if seconds else None
    return f"{day(at)}, {at:%H:%M}" if at else ""


def sex(code: str) -> str:
    return SEXES.get(code, "").capitalize()


def approved(approval: Approval) -> str:
    return f"Approved by {approval.by} on {moment(approval.at.timestamp())}"


def detail(event: Any) -> str:
    """What follows an action in a case's history, without saying its last word again."""
    rest = event.detail.removeprefix(f"{event.action.split()[-1]} ")
    return plain(f" {rest}").strip()  # it does not begin a sentence


def count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def stated(record: Any, name: str) -> str:
    """A field of a clinical record, as it was read."""
    match value := getattr(record, name):
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case date():
            return day(value)
        case float() | int():
            return f"{100 * value:g}%" if name == "immune_score" else f"{value:g}"
    return str(getattr(value, "label", value))


def output(name: str) -> str:
    return OUTPUTS.get(name, name)


def percent(share: float) -> str:
    from ecorad_node.report import sentences  # slow to load

    return sentences.percent(share)


FILTERS: dict[str, Callable[..., str]] = {
    each.__name__: each
    for each in (
        *(plain, short_uid, person_name, sex, day, moment, approved, detail),
        *(count, stated, output, percent),
    )
}
