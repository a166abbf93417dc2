"""Numbers, dates and answers as people type them. Errors finish the sentence "'x' ..."."""

import re
from contextlib import suppress
from datetime import date, datetime

_YES = {"1", "1.0", "y", "yes", "true"}
_NO = {"0", "0.0", "n", "no", "none", "false"}
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_TIME_OF_DAY = re.compile(r"[ T]\d{1,2}:\d\d(:\d\d(\.\d+)?)? ?([ap]m|z|[+-]\d\d:?\d\d)?$", re.I)
_DATE_FORMS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


def number(text: str, low: float = -1e30, high: float = 1e30) -> float:
    """A comma is a decimal comma."""
    if not _NUMBER.fullmatch(text):
        raise ValueError("is not a number")
    value = float(text.replace(",", "."))
    if not low <= value <= high:
        raise ValueError(f"is outside the range {low:g} to {high:g}")
    return value


def share(text: str) -> float:
    """A value from 0 to 1, or a percentage with its sign."""
    if text.endswith("%"):
        return number(text[:-1].strip(), 0, 100) / 100
    return number(text, 0, 1)


def yes_or_no(text: str, yes: tuple[str, ...] = (), no: tuple[str, ...] = ()) -> bool:
    word = text.casefold()
    if word not in {*_YES, *_NO, *yes, *no}:
        raise ValueError("is neither yes nor no")
    return word in _YES or word in yes


def category(text: str) -> str:
    """`High  grade.` and `high grade` are one category."""
    return " ".join(text.casefold().split()).removesuffix(".")


def event(text: str) -> bool:
    return yes_or_no(text, yes=("dead", "died", "deceased"), no=("alive", "censored"))


def as_cell(text: str) -> str:
    """Keep a spreadsheet from reading text as a formula. A number, or a lone dash, is none."""
    risky = text.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{text}" if risky and text != "-" and not _NUMBER.fullmatch(text) else text


def says_no(text: str) -> bool:
    return text.casefold() in _NO


def calendar_date(text: str) -> date:
    """Any usual spelling with a four-digit year, unless day and month could swap."""
    day = _TIME_OF_DAY.sub("", text)
    parts = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", day)
    parts = re.sub(r"[\s./,-]+", " ", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", parts)).strip()
    dotted = re.fullmatch(r"\d\d?\.\d\d?\.\d{4}", day)  # always day first
    readings = set()
    for form in ("%d %m %Y",) if dotted else _DATE_FORMS:
        with suppress(ValueError):
            readings.add(datetime.strptime(parts, form).date())
    if len(readings) > 1:
        raise ValueError("could have the day or the month first; write it as YYYY-MM-DD")
    if not readings or not 1880 <= min(readings).year <= 2200:
        raise ValueError("is not a date with a four-digit year; write it as YYYY-MM-DD")
    return readings.pop()
