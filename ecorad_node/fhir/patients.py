"""Turns FHIR identifiers into a DICOM PatientID with its issuer, and back."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ecorad_node.fhir.errors import AmbiguousPatientError, FhirError

if TYPE_CHECKING:
    from fhir.resources.R4B.identifier import Identifier

OID = "urn:oid:"
Issuers = Mapping[str, str]  # the IssuerOfPatientID for each identifier system


def issuer_of(system: str, issuers: Issuers) -> str:
    return issuers.get(system, system.removeprefix(OID))


def patient_of(identifiers: Sequence["Identifier"], issuers: Issuers) -> tuple[str, str]:
    """Of several identifiers, those of a listed system count, or else the medical record's."""
    usable = [x for x in identifiers if x.value and x.value.strip() and x.use != "old"]
    listed = [x for x in usable if x.system in issuers]
    medical = [x for x in usable if x.type and any(y.code == "MR" for y in x.type.coding or ())]
    found = {(str(x.value).strip(), _issuer(x, issuers)) for x in listed or medical or usable}
    if not found:
        raise FhirError(
            "The subject has no identifier. Give subject.identifier, or send the Patient too."
        )
    if len(found) > 1:
        raise AmbiguousPatientError(
            "The patient has several identifiers, and nothing says which is the DICOM PatientID. "
            "Give that one the type MR, or list its system in the node's fhir_issuers."
        )
    return found.pop()


def _issuer(identifier: "Identifier", issuers: Issuers) -> str:
    # One assigner may number its patients in several systems, so the system goes first.
    if identifier.system:
        return issuer_of(identifier.system, issuers)
    return (identifier.assigner.display or "").strip() if identifier.assigner else ""


def identifier_for(patient_id: str, issuer: str, issuers: Issuers) -> dict[str, Any]:
    """An issuer that is only a name cannot be a system, which must be a URI."""
    systems = [system for system, each in issuers.items() if each == issuer]
    if len(systems) == 1:
        return {"system": systems[0], "value": patient_id}
    if re.fullmatch(r"[0-2](\.\d+)+", issuer):
        return {"system": OID + issuer, "value": patient_id}
    if re.fullmatch(r"(https?://|urn:)\S+", issuer):
        return {"system": issuer, "value": patient_id}
    return {"value": patient_id} | ({"assigner": {"display": issuer}} if issuer else {})
