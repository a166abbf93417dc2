"""Validates a message, and follows the references within it. Nothing is ever fetched."""

import re
from collections import defaultdict
from typing import Any

from fhir.resources.R4B.bundle import Bundle
from fhir.resources.R4B.condition import Condition
from fhir.resources.R4B.observation import Observation
from fhir.resources.R4B.patient import Patient
from fhir.resources.R4B.reference import Reference
from pydantic import ValidationError

from ecorad_node.fhir.errors import AmbiguousPatientError, FhirError, MalformedError
from ecorad_node.fhir.patients import Issuers, patient_of

MOST_RESOURCES = 200
DATES = {
    *("birthDate", "effectiveDateTime", "effectiveInstant", "performedDateTime"),
    *("start", "issued", "lastUpdated"),
}


def _validated(content: Any) -> Bundle | Observation:
    kind = content.get("resourceType") if isinstance(content, dict) else None
    if kind not in ("Bundle", "Observation"):
        raise MalformedError("The body is neither an Observation nor a Bundle.")
    if _screened(content) > 1 + MOST_RESOURCES:
        raise FhirError(f"The message holds more than {MOST_RESOURCES} resources.")
    try:
        return (Bundle if kind == "Bundle" else Observation).model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, (kind, *first["loc"])))
        raise MalformedError(f"{where[:200]}: {first['msg'][:200]}.") from None
    except Exception as error:  # the library reports some faults with whatever they happen to raise
        raise MalformedError(f"The {kind} is not valid FHIR R4.") from error


def _screened(content: Any) -> int:
    """Count the resources, and refuse what the library would let through."""
    if isinstance(content, list):
        if None in content:
            raise MalformedError("A list holds a null.")
        return sum(map(_screened, content))
    if not isinstance(content, dict):
        return 0
    for name in content.keys() & DATES:  # 20260316 would be read as seconds since 1970
        if not (isinstance(content[name], str) and re.match(r"\d{4}(-|$)", content[name])):
            raise MalformedError(f"{name} is not a date such as 2026-03-16.")
    if content.get("code", "") is None:
        raise MalformedError("A code is null.")
    # Some national profiles put the y of `ypT3` in an extension, where it would be lost.
    staging = "url" in content and "tnm" in str(content["url"]).lower() and "method" not in content
    if staging or content.keys() & {"modifierExtension", "implicitRules"}:
        raise FhirError("An extension may change the stage's meaning, and is not understood.")
    return ("resourceType" in content) + sum(map(_screened, content.values()))


class Resources:
    """Resources cannot be hashed, so the tables here go by `id()`."""

    def __init__(self, content: Any, issuers: Issuers) -> None:
        self._issuers = issuers
        self._all: list[Any] = []
        self._named: dict[str, list[Any]] = defaultdict(list)
        self._containers: dict[int, Any] = {}
        root = _validated(content)
        if isinstance(root, Observation):
            self._add(root, None)
        for entry in (root.entry or ()) if isinstance(root, Bundle) else ():
            if entry.request and entry.request.method not in ("POST", "PUT"):
                raise FhirError(
                    "Entries must be POST or PUT. Retract a stage with the status entered-in-error."
                )
            if entry.resource:
                self._add(entry.resource, entry.fullUrl)
        self._citing: dict[int, dict[int, Any]] = defaultdict(dict)
        for each in self.of_type(Observation):
            self._cite(each, each.hasMember or [])
        for each in self.of_type(Condition):
            self._cite(each, [x for stage in each.stage or () for x in stage.assessment or ()])

    def _add(self, resource: Any, url: str | None) -> None:
        if isinstance(resource, Bundle):
            raise FhirError("The Bundle holds another Bundle.")
        relative = resource.id and f"{resource.get_resource_type()}/{resource.id}"
        for name in filter(None, {url, relative}):
            self._named[name].append(resource)
        for each in (resource, *(getattr(resource, "contained", None) or ())):
            self._all.append(each)
            self._containers[id(each)] = resource

    def _cite(self, source: Any, references: list[Reference]) -> None:
        for each in references:
            self._citing[id(self.follow(source, each))][id(source)] = source

    def of_type(self, kind: type) -> list[Any]:
        return [each for each in self._all if isinstance(each, kind)]

    def is_contained(self, resource: Any) -> bool:
        return self._containers[id(resource)] is not resource

    def follow(self, source: Any, reference: Reference) -> Any:
        """None if the resource is not in the message."""
        name = (reference.reference or "").partition("/_history/")[0]
        found = self._named.get(name, [])
        if name.startswith("#"):
            found = [x for x in self._containers[id(source)].contained or () if x.id == name[1:]]
        if len(found) > 1:
            raise FhirError("A reference fits several resources in the Bundle.")
        return found[0] if found else None

    def subject(self, resource: Any) -> tuple[tuple[str, str], Patient | None]:
        """The patient's id and issuer, with their resource if it is here."""
        subject = resource.subject or Reference.model_construct()
        patient = self.follow(resource, subject)
        if subject.type not in (None, "Patient") or not isinstance(patient, Patient | None):
            raise FhirError("The subject is not a Patient.")
        own = list(patient.identifier or ()) if patient else []
        if given := subject.identifier:
            if own and (given.system, given.value) not in [(x.system, x.value) for x in own]:
                raise AmbiguousPatientError("subject.identifier is not one of the Patient's.")
            own = [given]
        if patient and any(link.type == "replaced-by" for link in patient.link or ()):
            raise AmbiguousPatientError("The Patient has been replaced by another.")
        return patient_of(own, self._issuers), patient

    def groups(self, member: Observation) -> list[Observation]:
        found = [x for x in self._citing[id(member)].values() if isinstance(x, Observation)]
        if len(found) > 4:  # cM0 may be in both the clinical and the pathological group
            raise FhirError("An observation is a member of too many stage groups.")
        return found

    def conditions(self, observation: Observation) -> list[Condition]:
        """Its focus, and those that cite it as their stage's assessment."""
        focus = [self.follow(observation, each) for each in observation.focus or ()]
        found = self._citing[id(observation)] | {id(each): each for each in focus}
        return [each for each in found.values() if isinstance(each, Condition)]
