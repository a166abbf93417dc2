"""TNM categories and stage groups as pathologists write them."""

import re
from dataclasses import dataclass

_VALUES = {
    "T": r"(?P<value>is|x|[0-4])(?:(?<=[13])[a-d]|(?<=[24])[ab]|(?<=1)sm[1-3])?",
    "N": r"(?P<value>x|[0-2])(?:(?<=1)(?:[a-c]|mi)|(?<=2)[ab])?",
    "M": r"(?P<value>x|[01])(?:(?<=1)[a-c])?",
}
_PREFIX = r"(?P<prefix>[yr]{0,2}[pc]?)"
# Multiple tumours, sentinel nodes, isolated cells, micrometastases, and a count of nodes.
_SUFFIX = r"(?:\((?P<suffix>m|[2-9]|sn|mi|i[+-]|mol[+-]|\d+/\d+)\))?"
_GROUPS = {"0": "0", "1": "I", "2": "II", "3": "III", "4": "IV"}


@dataclass(frozen=True)
class Category:
    """A T, N or M category, or a stage group. `value` is a digit, `is` or `x`."""

    label: str
    prefix: str
    value: str
    multiple: bool = False


def _squeezed(text: str) -> str:
    return re.sub(r"\s|(?<=\d)[.,]0+$", "", text.casefold().removesuffix("."))


def category(letter: str, text: str) -> Category:
    """Read `pT4a`, `T4` or `4` as a category of `letter`."""
    pattern = f"{_PREFIX}{letter.lower()}?(?P<rest>{_VALUES[letter]}{_SUFFIX})"
    match = re.fullmatch(pattern, _squeezed(text))
    if not match:
        raise ValueError(f"is not a known {letter} category of colorectal cancer")
    return Category(
        label=match["prefix"] + letter + match["rest"].replace("x", "X"),
        prefix=match["prefix"],
        value=match["value"],
        multiple=letter == "T" and bool(re.fullmatch("m|[2-9]", match["suffix"] or "")),
    )


def stage_group(text: str) -> Category:
    """Read `IIIB`, `stage 3` or `ypStage II`."""
    pattern = _PREFIX + r"(?:stage)?(?P<value>iv|i{1,3}|[0-4])(?P<part>[a-c]?)"
    match = re.fullmatch(pattern, _squeezed(text))
    if not match:
        raise ValueError("is not a stage from 0 to IV")
    roman = _GROUPS.get(match["value"], match["value"].upper())
    digit = next(digit for digit, numeral in _GROUPS.items() if numeral == roman)
    return Category(f"{match['prefix']}{roman}{match['part'].upper()}", match["prefix"], digit)
