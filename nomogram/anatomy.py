"""Tells from free text whether a tumour lies in the colon, in the rectum or elsewhere."""

import re
from enum import StrEnum


class Site(StrEnum):
    COLON = "colon"
    RECTUM = "rectum"
    ELSEWHERE = "elsewhere"


_RECTUM = re.compile(r"\b(rect(um|al|o\w*)|anorect\w*|c19|c20)\b")
_COLON = re.compile(
    r"\b(colon\w*|colo ?rect\w*|(ileo)?ca?ec(um|al)|coecum|sigm(a|oid\w*)|flexure|\w*colectomy"
    r"|large (bowel|intestine)|crc|c18)\b"
)
_PART_OF_COLON = re.compile(r"^(ascending|transverse|descending|right|left)( sided?)?$")
_ELSEWHERE = re.compile(
    r"\b(liver|hepat\w+|lungs?|pulmon\w+|chest|thorax|breasts?|kidneys?|renal|adrenal|pancrea\w+"
    r"|spleen|splenic|stomach|gastric|o?esophag\w+|duoden\w+|jejun\w+|ile(um|al)|appendi\w+"
    r"|small (bowel|intestine)|anus|anal|prostat\w+|(gall)?bladder|uter(us|ine)|cervi(x|cal)"
    r"|endometri\w+|ovar\w+|vagin\w+|testi\w+|brain|head|neck|thyroid|heart|bones?|spine"
    r"|vertebra\w*|femur|thigh|leg|arm|extremity|skin|muscle|periton\w+|oment\w+|sarcoma)\b"
)


def words(text: str) -> str:
    """Lower-case words with single spaces, so that `GTV_LiverMet` can be searched."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    return re.sub(r"[\W_]+", " ", spaced).strip().casefold()


def sites_named(text: str) -> set[Site]:
    """Every site that the text mentions."""
    plain = re.sub(r"(hepatic|splenic) flexure", "flexure", words(text))
    plain = re.sub(r"colo rect", "colorect", plain)
    found = {
        Site.RECTUM: _RECTUM.search(plain),
        Site.COLON: _COLON.search(plain) or _PART_OF_COLON.search(plain),
        Site.ELSEWHERE: _ELSEWHERE.search(plain),
    }
    return {site for site, match in found.items() if match}


def site(text: str) -> Site:
    """Read a table's `site`. A tumour that reaches the rectum counts as rectal."""
    named = sites_named(text)
    if re.fullmatch(r"c18\.?1", text.casefold()):  # ICD-10 files the appendix under the colon
        return Site.ELSEWHERE
    if not named:
        raise ValueError("is not a known site; write colon, a part of it, or rectum")
    return next(each for each in (Site.ELSEWHERE, Site.RECTUM, Site.COLON) if each in named)
