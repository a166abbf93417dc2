"""Picks the tumour among the segments of one outline, by their codes and then their names."""

import re
from collections.abc import Sequence
from enum import Enum, auto

from dicom_io.outlines import Segment
from ecorad_node.errors import HoldError
from nomogram.anatomy import Site, sites_named, words

# Neoplasm, primary neoplasm, mass and lesion, in SNOMED CT and in its retired SRT form.
TUMOUR_CODES = frozenset(
    {"108369006", "372087000", "86049000", "4147007", "52988006"}
    | {"M-8FFFF", "M-80003", "M-03000", "M-01100"}
)
# Viewers give these to every new segment. Planning systems do the same with ORGAN.
DEFAULT_MEANINGS = frozenset({"", "tissue", "organ", "anatomical structure", "unknown"})
DEFAULT_RT_TYPES = frozenset({"", "ORGAN", "NONE", "UNDEFINED"})

_TUMOUR = re.compile(
    r"\b(tumou?rs?|tumeur|neoplas\w+|\w*carcinoma?|\w*karzinom|cancer|crc|mass|lesion|primary"
    r"|gtv ?[pt]?)\d*\b"
)
_NOT_THE_PRIMARY = re.compile(
    r"\b(nod(e|es|al)|lymph\w*|ln|gtv ?[nm]|mets?|metasta\w+|secondary|[cpi]tv[a-z]?|boost|bed"
    r"|cavity|margin|ring|rim|peri ?tum\w+|necro\w+|o?edema|polyp|benign|normal|non|not|no"
    r"|recurren\w+|\d+ ?mm)\d*\b"
)
_DEFAULT_NAME = re.compile(
    r"((new|unnamed|untitled|segment|segmentation|seg|roi|voi|label|mask|region|structure|contour"
    r"|outline|volume|\d+) ?)*"
)


class _Says(Enum):
    TUMOUR = auto()
    NOTHING = auto()
    UNCLEAR = auto()  # words that we do not know, or just the bowel's name
    OTHER = auto()


def _by_words(text: str) -> _Says:
    plain = words(text)
    if _NOT_THE_PRIMARY.search(plain):
        return _Says.OTHER
    if _TUMOUR.search(plain):
        return _Says.TUMOUR
    if _DEFAULT_NAME.fullmatch(plain):
        return _Says.NOTHING
    return _Says.OTHER if Site.ELSEWHERE in sites_named(text) else _Says.UNCLEAR


def _by_code(segment: Segment) -> _Says:
    if segment.rt_type not in DEFAULT_RT_TYPES | {"GTV"}:
        return _Says.OTHER
    if segment.code in TUMOUR_CODES or segment.rt_type == "GTV":
        return _Says.TUMOUR
    if segment.meaning.casefold() in DEFAULT_MEANINGS:
        return _Says.NOTHING
    says = _by_words(segment.meaning)
    if says is _Says.UNCLEAR and not sites_named(segment.meaning):
        return _Says.OTHER  # a code was chosen, and it is neither a tumour's nor the bowel's
    return says


def sites(segment: Segment) -> set[Site]:
    """Where the segment's codes and name put it. Any region coded but the bowel's is elsewhere."""
    named = sites_named(segment.label) | sites_named(segment.meaning)
    for region in segment.sites:
        vague = re.search(r"abdom|pelvi|bowel|intestin|digest|body|trunk", region.casefold())
        named |= sites_named(region) or (set() if vague or not region else {Site.ELSEWHERE})
    return named


def pick_tumour(segments: Sequence[Segment]) -> Segment | None:
    """Return the tumour, or None if no segment is one. Several hold the case."""
    verdicts = [(each, _by_code(each), _by_words(each.label)) for each in segments]
    possible = [(s, code, name) for s, code, name in verdicts if _Says.OTHER not in (code, name)]
    coded = [each for each, code, _ in possible if code is _Says.TUMOUR]
    named = [each for each, _, name in possible if name is _Says.TUMOUR]
    unnamed = [each for each, code, name in possible if code is name is _Says.NOTHING]
    found = [each for each in coded if each in named] or coded or named
    if not found and len(segments) == 1:
        found = unnamed
    found = [each for each in found if Site.ELSEWHERE not in sites(each)] or found
    if len(found) > 1 or (unnamed and not found):
        raise HoldError(
            f"{segments[0].outline.name}: it is unclear which of {labels(found or segments)} is "
            "the tumour. Name just one of them Tumour, or choose one."
        )
    return found[0] if found else None


def labels(segments: Sequence[Segment]) -> str:
    shown = [repr(each.label) for each in segments[:8]]
    return ", ".join(shown) + (f" and {len(segments) - 8} more" if len(segments) > 8 else "")
