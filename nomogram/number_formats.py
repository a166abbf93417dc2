"""A workbook's value as text. Of its format, all counts that changes the meaning: 007 is not 7."""

import re
from datetime import datetime, time
from functools import lru_cache

from nomogram.cells import UNFORMATTED

# Quoted or escaped text; a colour, a locale or padding, which do not matter; or one character.
_TOKEN = re.compile(r'"([^"]*)"|\\(.)|\[[^\]]*\]|[_*].|(general|.)', re.I)
_DIGITS = ("0", "#", "?")


def shown(value: object, number_format: str) -> str:
    """A number keeps all the 15 digits that Excel holds, however few its format shows."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if not isinstance(value, int | float):
        return str(value)
    if number_format == "General":
        return f"{value:.15G}"
    tokens = _tokens(number_format)
    codes = "".join(code for _, code in tokens)
    if "%" in codes:
        return f"{100 * value:.15G}%"
    digits, sign = f"{value:.15G}", "%" * (("%", "") in tokens)
    if not digits.isdigit():
        return digits + sign
    has_conditions = re.search(r"\[[<>=]", number_format)
    if has_conditions or re.search(r"[.,E/]", codes) or not re.search("[0#?]", codes):
        is_padded = re.search(rf"(?<![.+0])0{{{len(digits) + 1}}}", number_format)
        return UNFORMATTED if is_padded else digits + sign
    return _in_pattern(digits, tokens)


@lru_cache(maxsize=1024)
def _tokens(number_format: str) -> list[tuple[str, str]]:
    """The pieces of the format for positive numbers: literal text or a code. `General` is `#`."""
    found = _TOKEN.findall(number_format)
    tokens = [(quoted + escaped, "#" if code[1:] else code) for quoted, escaped, code in found]
    return tokens[: [*tokens, ("", ";")].index(("", ";"))]


def _in_pattern(digits: str, tokens: list[tuple[str, str]]) -> str:
    """Fill a pattern such as `"P"00-000` from the right. Its first place takes what is left."""
    places = sum(code in _DIGITS for _, code in tokens)
    text = ""
    for literal, code in reversed(tokens):
        if code in _DIGITS:
            places -= 1
            taken, digits = (digits[-1:], digits[:-1]) if places else (digits, "")
            text = (taken or "0" * (code == "0")) + text
        else:
            text = literal + code + text
    return text.strip() or "0"
