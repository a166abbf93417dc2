"""Picks the tumour among the segments of one outline, by their codes and then their names."""

from collections.abc import Sequence

from dicom_io.outlines import Segment
from ecorad_node.errors import HoldError
from ecorad_node.remarks import Need
from ecorad_node.rules.labels import Says, by_words, sites_of
from nomogram.anatomy import Site, sites_named

# Neoplasm, primary neoplasm, mass and lesion, in SNOMED CT and in its retired SRT form.
TUMOUR_CODES = frozenset(
    {"108369006", "372087000", "86049000", "4147007", "52988006"}
    | {"M-8FFFF", "M-80003", "M-03000", "M-01100"}
)
# Viewers give these to every new segment. Planning systems do the same with ORGAN.
DEFAULT_MEANINGS = frozenset({"", "tissue", "organ", "anatomical structure", "unknown"})
DEFAULT_RT_TYPES = frozenset({"", "ORGAN", "NONE", "UNDEFINED"})


def _by_code(segment: Segment) -> Says:
    if segment.rt_type not in DEFAULT_RT_TYPES | {"GTV"}:
        return Says.OTHER
    if segment.code in TUMOUR_CODES or segment.rt_type == "GTV":
        return Says.TUMOUR
    if segment.meaning.casefold() in DEFAULT_MEANINGS:
        return Says.NOTHING
    says = by_words(segment.meaning)
    if says is Says.UNCLEAR and not sites_named(segment.meaning):
        return Says.OTHER  # a code was chosen, and it is neither a tumour's nor the bowel's
    return says


def sites(segment: Segment) -> set[Site]:
    return sites_of((segment.label, segment.meaning), segment.sites)


def pick_tumour(segments: Sequence[Segment]) -> Segment | None:
    """Return the tumour, or None if no segment is one. Several hold the case."""
    verdicts = [(each, _by_code(each), by_words(each.label)) for each in segments]
    possible = [(s, code, name) for s, code, name in verdicts if Says.OTHER not in (code, name)]
    coded = [each for each, code, _ in possible if code is Says.TUMOUR]
    named = [each for each, _, name in possible if name is Says.TUMOUR]
    unnamed = [each for each, code, name in possible if code is name is Says.NOTHING]
    found = [each for each in coded if each in named] or coded or named
    if not found and len(segments) == 1:
        found = unnamed
    found = [each for each in found if Site.ELSEWHERE not in sites(each)] or found
    if len(found) > 1 or (unnamed and not found):
        raise HoldError(
            f"{segments[0].outline.name}: it is unclear which of {labels(found or segments)} is "
            "the tumour. Name just one of them Tumour, or choose one.",
            Need.SEGMENT,
        )
    return found[0] if found else None


def labels(segments: Sequence[Segment]) -> str:
    shown = [repr(each.label) for each in segments[:8]]
    return ", ".join(shown) + (f" and {len(segments) - 8} more" if len(segments) > 8 else "")
