"""Reads an Observation or a Bundle into what it says of each patient."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import Any

from fhir.resources.R4B.codeableconcept import CodeableConcept
from fhir.resources.R4B.observation import Observation
from fhir.resources.R4B.procedure import Procedure

from ecorad_node.fhir import concepts
from ecorad_node.fhir.errors import AmbiguousPatientError, FhirError
from ecorad_node.fhir.history import Staging, Status
from ecorad_node.fhir.patients import Issuers
from ecorad_node.fhir.resources import Resources
from nomogram.anatomy import Site

STATUSES = {
    "final": Status.FINAL,
    "amended": Status.CORRECTED,
    "corrected": Status.CORRECTED,
    "cancelled": Status.RETRACTED,
    "entered-in-error": Status.RETRACTED,
}
UNFINISHED = ("registered", "preliminary")


@dataclass
class Stated:
    """What a message says of one patient. `tumours` tells its Conditions apart."""

    stagings: list[Staging] = field(default_factory=list)
    sites: set[Site] = field(default_factory=set)
    tumours: set[int] = field(default_factory=set)
    birth_dates: set[date] = field(default_factory=set)
    surgery_dates: set[date] = field(default_factory=set)


@dataclass
class Message:
    patients: dict[tuple[str, str], Stated] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def read_message(content: Any, issuers: Issuers) -> Message:
    """`content` is parsed JSON. Resources that no staging refers to are passed over."""
    resources, message = Resources(content, issuers), Message()
    observations = resources.of_type(Observation)
    if not observations:
        raise FhirError("The Bundle holds no Observation.")
    for each in observations:
        _add_observation(message, each, resources)
    for each in resources.of_type(Procedure):
        if each.status == "completed" and each.code and concepts.is_resection(each.code):
            stated = message.patients.get(resources.subject(each)[0])
            if stated and (day := _day(each.performedDateTime, each.performedPeriod)):
                stated.surgery_dates.add(day)
    for stated in message.patients.values():
        if len(stated.tumours) > 1 or len(stated.surgery_dates) > 1:
            raise FhirError(
                "The Bundle holds several tumours or resections of one patient. "
                "A case is one tumour with one surgery."
            )
    return message


def _add_observation(message: Message, observation: Observation, resources: Resources) -> None:
    name, basis = concepts.observable(observation.code)
    if observation.status in UNFINISHED:
        message.warnings.append(f"The {name} is {observation.status}, and is not used.")
        return
    if observation.status not in STATUSES:
        raise FhirError(f"The status {observation.status!r:.40} does not say that {name} is final.")
    status, groups = STATUSES[observation.status], resources.groups(observation)
    key, patient = resources.subject(observation)
    if any(resources.subject(group)[0] != key for group in groups):
        raise AmbiguousPatientError("A stage group and its member are of different patients.")
    stated = message.patients.setdefault(key, Stated())
    basis = basis or min(filter(None, (concepts.observable(x.code)[1] for x in groups)), default="")
    labels = {}
    if status is Status.RETRACTED:
        # Whatever was wrong with it must not keep it from being taken back.
        with suppress(FhirError):
            labels = _labels(observation, basis)
            _add_tumour(stated, key, [observation, *groups], resources)
    else:
        labels = _labels(observation, basis)
        if not labels and not observation.hasMember:
            raise FhirError(f"The {name} has no valueCodeableConcept.")
        if any(resources.follow(observation, x) is None for x in observation.hasMember or ()):
            message.warnings.append("A stage group's members are not here. Send them as well.")
        stated.tumours |= _add_tumour(stated, key, [observation, *groups], resources)
        if patient and (born := _day(patient.birthDate)):
            stated.birth_dates.add(born)
    names = [f"{x.system}|{x.value}" for x in observation.identifier or () if x.value]
    if observation.id and not resources.is_contained(observation):
        names.append(observation.id)
    effective = observation.effectiveDateTime or observation.effectiveInstant
    issued = observation.issued or (observation.meta and observation.meta.lastUpdated)
    times = _day(effective, observation.effectivePeriod), _time(effective), _time(issued)
    stated.stagings.append(Staging(tuple(names), status, *times, labels))


def _labels(observation: Observation, basis: str) -> dict[str, str]:
    labels: dict[str, str] = {}
    for each in (observation, *(observation.component or ())):
        (part, own_basis), value = concepts.observable(each.code), each.valueCodeableConcept
        if value is None and each is not observation:
            raise FhirError(f"The component {part} has no valueCodeableConcept.")
        if value is not None:
            treated = any(concepts.is_after_treatment(x.code) for x in (observation, each))
            label = concepts.stage_label(part, own_basis or basis, value, treated)
            if labels.setdefault(part, label) != label:
                raise FhirError(f"The observation says both {labels[part]} and {label}.")
    return labels


def _add_tumour(
    stated: Stated, key: tuple[str, str], observations: list[Observation], resources: Resources
) -> set[int]:
    """A pT3 looks the same in every organ, so the message must say that it is colorectal."""
    described, tumours = [], set()
    for each in observations:
        described += [each.bodySite]
        described += [CodeableConcept.model_construct(text=x.display) for x in each.focus or ()]
        for condition in resources.conditions(each):
            if resources.subject(condition)[0] != key:
                raise AmbiguousPatientError("A stage and its Condition are of different patients.")
            verdicts = condition.verificationStatus and condition.verificationStatus.coding
            if any(x.code in ("refuted", "entered-in-error") for x in verdicts or ()):
                raise FhirError("The Condition that is staged has been ruled out.")
            described += [condition.code, *(condition.bodySite or ())]
            tumours.add(id(condition))
    site = concepts.tumour_site(filter(None, described))
    if site is Site.ELSEWHERE:
        raise FhirError("This is the stage of another cancer than a colorectal carcinoma.")
    if site is None:
        raise FhirError(
            "Nothing says that this is a colorectal cancer's stage. "
            "Give a bodySite, or send the Condition that is its focus."
        )
    stated.sites.add(site)
    return tumours


def _time(moment: Any) -> float | None:
    return moment.timestamp() if isinstance(moment, datetime) and _day(moment) else None


def _day(moment: Any, period: Any = None) -> date | None:
    """None for a date that gives only a year or a month."""
    moment = moment or (period and period.start)
    day = moment.date() if isinstance(moment, datetime) else moment
    if not isinstance(day, date):
        return None
    if not date(1880, 1, 1) <= day <= date.today() + timedelta(days=1):
        raise FhirError("A date lies in the future, or before 1880.")
    return day
