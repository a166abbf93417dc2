"""What a name that someone typed or chose says of the thing that bears it."""

import re
from collections.abc import Iterable
from enum import Enum, auto

from nomogram.anatomy import Site, sites_named, words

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


class Says(Enum):
    TUMOUR = auto()
    NOTHING = auto()
    UNCLEAR = auto()  # words that we do not know, or just the bowel's name
    OTHER = auto()


def by_words(text: str) -> Says:
    plain = words(text)
    if _NOT_THE_PRIMARY.search(plain):
        return Says.OTHER
    if _TUMOUR.search(plain):
        return Says.TUMOUR
    if _DEFAULT_NAME.fullmatch(plain):
        return Says.NOTHING
    return Says.OTHER if Site.ELSEWHERE in sites_named(text) else Says.UNCLEAR


def sites_of(labels: Iterable[str], regions: Iterable[str]) -> set[Site]:
    """Where names and coded regions put a thing. Any region coded but the bowel's is elsewhere."""
    named = {site for label in labels for site in sites_named(label)}
    for region in regions:
        vague = re.search(r"abdom|pelvi|bowel|intestin|digest|body|trunk", region.casefold())
        named |= sites_named(region) or (set() if vague or not region else {Site.ELSEWHERE})
    return named
