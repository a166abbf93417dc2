"""Numbers, dates and answers as people type them. Errors finish the sentence "'x' ..."."""

import re
from contextlib import suppress
from datetime import date, datetime

# What stands in a cell that has no value to read. Asking for such a cell refuses the table.
UNCALCULATED, UNFORMATTED, TWICE = "#UNCALCULATED!", "#UNFORMATTED!", "#TWICE!"
_ERRORS = ("#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!")
FAULTS = {
    **{each: f"it holds the error {each}" for each in _ERRORS},
    UNCALCULATED: "its formula was never calculated; recalculate the workbook and save it",
    UNFORMATTED: "its format may show leading zeros that it does not hold; store it as text",
    TWICE: "two columns have this name",
}

_YES = {"1", "1.0", "1,0", "1.00", "y", "yes", "true"}
_NO = {"0", "0.0", "0,0", "0.00", "n", "no", "none", "false"}
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?\d{1,3}([ ,.']\d{3})+([.,]\d+)?")
# A spreadsheet that expects another separator than ours starts a cell after any of these.
_CELL_START, _FORMULA = r"(?:\A|(?<=[;\t\n]))", r"(?=['\" ]*[=+@-])"
_UNGUARDED, _GUARD = re.compile(_CELL_START + _FORMULA), re.compile(f"{_CELL_START}'{_FORMULA}")
_MAY_NEED_GUARD = re.compile(r"[=+@\r-]")
_TIME_OF_DAY = re.compile(r"[ T]\d{1,2}:\d\d(:\d\d(\.\d+)?)? ?([ap]m|z|[+-]\d\d:?\d\d)?$", re.I)
_DATE_FORMS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


def number(text: str, low: float = -1e30, high: float = 1e30) -> float:
    """A comma is a decimal comma."""
    text = text.replace("\u2212", "-")
    if not _NUMBER.fullmatch(text):
        has_mark = _THOUSANDS.fullmatch(text)
        raise ValueError(
            "has a thousands mark; write it without" if has_mark else "is not a number"
        )
    value = float(text.replace(",", "."))
    if not low <= value <= high:
        raise ValueError(f"is outside the range {low:g} to {high:g}")
    return value


def amount(text: str) -> float:
    """A number of any size, or a percentage with its sign."""
    return number(text[:-1].strip()) / 100 if text.endswith("%") else number(text)


def years(text: str) -> float:
    """An age: `64`, `64 years`, or `064Y` as DICOM has it."""
    return number(re.sub(r"(?i)(?<=\d) ?(y|yrs?|years?)$", "", text), 0, 120)


def share(text: str) -> float:
    """A value from 0 to 1, or a percentage with its sign."""
    if text.endswith("%"):
        return number(text[:-1].strip(), 0, 100) / 100
    return number(text, 0, 1)


def yes_or_no(text: str, yes: tuple[str, ...] = (), no: tuple[str, ...] = ()) -> bool:
    word = category(text)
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
    if not _MAY_NEED_GUARD.search(text) or text == "-" or _NUMBER.fullmatch(text):
        return text
    return _UNGUARDED.sub("'", text.replace("\r\n", "\n").replace("\r", "\n"))


def from_cell(text: str) -> str:
    """Undo `as_cell`."""
    return _GUARD.sub("", text)


def says_no(text: str) -> bool:
    return category(text) in _NO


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
