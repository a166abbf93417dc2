"""Reads coded concepts: which category is observed, its value, and which cancer it belongs to."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from fhir.resources.R4B.codeableconcept import CodeableConcept

from ecorad_node.fhir import codes
from ecorad_node.fhir.errors import FhirError, UnknownCodeError
from ecorad_node.fhir.history import category
from nomogram import anatomy
from nomogram.anatomy import Site
from nomogram.staging import Category

_PREFIX = r"\b(?:[yr]{1,2} ?)?(?:[pc] ?)?"
_IN_WORDS = {
    "t_stage": rf"(?i){_PREFIX}T(?:is(?!s)|x|[0-4][a-d]?)(?: ?\([m2-9]\))?",  # but not "tissue"
    "n_stage": rf"(?i){_PREFIX}N(?:x|[0-3][a-c]?)",
    "m_stage": rf"(?i){_PREFIX}M(?:x|[01][a-c]?)",
    "stage": rf"{_PREFIX}(?:[Ss]tage )?(?:IV|I{{1,3}})[ABCabc]?\b",
}
_AFTER_TREATMENT = re.compile(
    r"\by ?[pc]? ?(T|N|M|TNM|[Ss]tage)\b|(?i:post.?(therap|neoadjuvant|treatment))"
)
# These grow in the colon too, and have stages of their own.
_NOT_CARCINOMA = re.compile(r"secondary|neuroendocrine|carcinoid|lymphoma|stromal|melanoma", re.I)
_RESECTION = re.compile(r"colectomy|proctectomy|(anterior|abdominoperineal) resection", re.I)


def _codes(concept: CodeableConcept) -> list[tuple[str, str]]:
    return [(x.system or "", x.code) for x in concept.coding or () if x.code]


def _words(concept: CodeableConcept) -> list[str]:
    return list(filter(None, [concept.text, *(x.display for x in concept.coding or ())]))


def _quoted(concept: CodeableConcept) -> str:
    return repr(", ".join(map("|".join, _codes(concept)))[:120] or (concept.text or "")[:60])


def observable(concept: CodeableConcept) -> tuple[str, str]:
    """The record's field, and `c`, `p` or nothing for the kind of staging."""
    known = {codes.OBSERVABLES[x] for x in _codes(concept) if x in codes.OBSERVABLES}
    if not known:
        raise UnknownCodeError(
            f"The code {_quoted(concept)} is not that of a T, N or M category or a stage group."
        )
    bases = {basis for _, basis in known} - {""}
    if len(bases) > 1 or len({field for field, _ in known}) > 1:
        raise FhirError(f"The codes {_quoted(concept)} contradict each other.")
    return known.pop()[0], "".join(bases)


def is_after_treatment(concept: CodeableConcept) -> bool:
    """An observation's code may be that of `pT`, with `ypT` only in its words."""
    return any(map(_AFTER_TREATMENT.search, _words(concept)))


def stage_label(field: str, basis: str, concept: CodeableConcept, treated: bool) -> str:
    """The value as a table would hold it, with every prefix that any of its spellings has."""
    readings = [*_coded(field, concept), *_spelt(field, concept)]
    prefixes = "".join(each.prefix for each in readings) + "y" * treated
    if len({each.value for each in readings}) > 1 or {"c", "p"} <= set(prefixes):
        labels = " and ".join(sorted({each.label for each in readings}))
        raise FhirError(f"The value's codes and words contradict each other: {labels}.")
    fullest = max(readings, key=lambda x: (x.multiple, len(x.label) - len(x.prefix)))
    # A pathological stage may borrow a clinical category, and a clinical one only pM.
    if basis == "c" and "p" in prefixes and field != "m_stage":
        raise FhirError(f"The code is that of a clinical stage, and the value is {fullest.label}.")
    basis = next((x for x in "cp" if x in prefixes), basis)
    prefix = "".join(x for x in "yr" if x in prefixes) + basis
    if not prefix and field in ("t_stage", "n_stage"):
        raise FhirError(f"Nothing says whether {fullest.label} is clinical or pathological.")
    return prefix + fullest.label.removeprefix(fullest.prefix)


def _coded(field: str, concept: CodeableConcept) -> list[Category]:
    found = _codes(concept)
    labels = [code for system, code in found if system in codes.LITERAL_SYSTEMS]
    labels += [
        codes.VALUES[x] for system, x in found if system == codes.SNOMED and x in codes.VALUES
    ]
    if not found and concept.text:
        labels = [concept.text]
    if not labels:
        raise UnknownCodeError(
            f"The value {_quoted(concept)} is not a known stage of colorectal cancer."
        )
    try:
        return [category(field, label) for label in labels]
    except ValueError as error:
        raise UnknownCodeError(f"The value {_quoted(concept)} {error}.") from None


def _spelt(field: str, concept: CodeableConcept) -> Iterator[Category]:
    """Senders without a code for `ypT3` use that of `pT3`, and put the rest in words."""
    for word in re.findall(_IN_WORDS[field], " , ".join(_words(concept))):
        with suppress(ValueError):
            yield category(field, word)


def tumour_site(concepts: Iterable[CodeableConcept]) -> Site | None:
    """None if none of them names a site. A tumour that reaches the rectum counts as rectal."""
    named: set[Site] = set()
    for concept in concepts:
        for system, code in _codes(concept):
            if system == codes.SNOMED and code in codes.SITES:
                named.add(codes.SITES[code])
            elif system.startswith(codes.ICD_10):
                colorectal = re.match(r"(C18\.?\d?|C19|C20)", code)
                named.add(anatomy.site(_dotted(colorectal[0])) if colorectal else Site.ELSEWHERE)
        for text in _words(concept):
            named |= {Site.ELSEWHERE} if _NOT_CARCINOMA.search(text) else anatomy.sites_named(text)
    return next((x for x in (Site.ELSEWHERE, Site.RECTUM, Site.COLON) if x in named), None)


def _dotted(code: str) -> str:
    return f"{code[:3]}.{code[3:].lstrip('.')}"


def is_resection(concept: CodeableConcept) -> bool:
    coded = any(system == codes.SNOMED and x in codes.RESECTIONS for system, x in _codes(concept))
    return coded or any(map(_RESECTION.search, _words(concept)))
