"""Makes sure that all of a case's inputs are about one person."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

from dicom_io.attributes import first_date
from dicom_io.errors import DicomError
from dicom_io.instances import Instance, Patient
from ecorad_node.errors import HoldError, NodeError
from ecorad_node.remarks import Need, Remarks
from ecorad_node.rules.rulings import Rulings
from nomogram import Record

LONGEST_KEY = 256


def require_patient_id(instance: Instance) -> None:
    """An input that belongs to nobody cannot join a case."""
    if not instance.patient.id:
        raise DicomError(f"{instance.name}: it has no PatientID.")


def check_storable(name: str, *keys: str) -> None:
    """Ids and UIDs are looked up in the database, which cannot index just any text."""
    if any(len(key) > LONGEST_KEY or re.search("[\0\ud800-\udfff]", key) for key in keys):
        raise NodeError(f"{name}: an id in it is not text of up to {LONGEST_KEY} characters.")


def record_for(issuer: str, records: Sequence[Record], namesakes: int) -> Record | None:
    """Pick a patient's record from those with their id, of which the last is the newest.

    `namesakes` counts the patients with that id. A record with no issuer fits only a lone one.
    """
    fitting = [r for r in records if (r.issuer == issuer if r.issuer else namesakes == 1)]
    return fitting[-1] if fitting else None


def count_namesakes(patients: Sequence[tuple[str, bool]]) -> int:
    """Count those with one id, from each one's issuer and whether they have more than lines.

    Viewers drop the issuer from what they save, so lines without one make no second patient.
    """
    return sum(bool(issuer) or has_images for issuer, has_images in patients) or len(patients)


def unmatched_note(records: Sequence[Record]) -> str:
    """Why none of the records with a patient's id is theirs."""
    if any(not record.issuer for record in records):
        return "Several patients have this id, so the clinical record must name its issuer."
    return "The clinical record with this id names another issuer than the images do."


def check_identity(
    instances: Iterable[Instance], record: Record | None, rulings: Rulings, remarks: Remarks
) -> None:
    """Hold the case if name, birth date or sex conflict. What one input omits is no conflict."""
    sources = {instance.patient: instance for instance in instances}
    for (a, first), (b, second) in combinations(sources.items(), 2):
        for conflict in _conflicts(a, b):
            if not {a, b} <= rulings.same_patient:
                raise HoldError(
                    f"The patient's {conflict} differs between {first.name} and {second.name}. "
                    "Correct it in the PACS and send again, set the wrong one aside, "
                    "or confirm that they are one patient.",
                    Need.IDENTITY,
                )
            remarks.notes.append(
                f"The patient's {conflict} differs between the inputs. "
                "A person has confirmed that they are one patient."
            )
    for patient, instance in sources.items():
        born = first_date(patient.birth_date)
        if record and record.birth_date and born and born != record.birth_date:
            raise HoldError(
                f"The patient's birth date differs between the clinical record and "
                f"{instance.name}. Correct the wrong one.",
                Need.RECORD,
            )


def _conflicts(a: Patient, b: Patient) -> Iterator[str]:
    if _names_conflict(a.name, b.name):
        yield "name"
    born = first_date(a.birth_date), first_date(b.birth_date)
    if all(born) and born[0] != born[1]:
        yield "birth date"
    if {a.sex, b.sex}.isdisjoint({"", "U"}) and a.sex != b.sex:
        yield "sex"


def _names_conflict(a: str, b: str) -> bool:
    """Compare family, given and middle name in each script that both are written in."""
    scripts = [(x, y) for x, y in zip(_scripts(a), _scripts(b), strict=False) if any(x) and any(y)]
    if not scripts:  # some systems put an ideographic name in the alphabetic field
        return _differ(_scripts(a), _scripts(b))
    return any(_parts_conflict(x, y) for x, y in scripts)


def _differ(a: list[list[str]], b: list[list[str]]) -> bool:
    verdicts = [_parts_conflict(x, y) for x in a for y in b if any(x) and any(y)]
    return bool(verdicts) and all(verdicts)


def _parts_conflict(a: list[str], b: list[str]) -> bool:
    if "".join(a) == "".join(b):
        return False
    middle_agrees = a[2].startswith(b[2]) or b[2].startswith(a[2])
    return not middle_agrees or any(x and y and x != y for x, y in zip(a[:2], b[:2], strict=True))


def _scripts(name: str) -> list[list[str]]:
    """Letter case, accents and punctuation vary between systems, and are dropped."""
    plain = re.sub(r"[^\w^=]", "", unicodedata.normalize("NFKD", name).casefold())
    return [[*script.split("^"), "", ""][:3] for script in plain.split("=")]
