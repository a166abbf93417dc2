"""The fonts that are installed with the node. The machine's own are never used."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

# Each family's package and file, in the order in which a character is looked for.
FAMILIES = {
    "Source Sans 3": ("fontpkg_source_sans_3", "files/SourceSans3[wght].ttf"),
    "IBM Plex Sans Arabic": ("fontpkg_ibm_plex_sans_arabic", "files/IBMPlexSansArabic-Bold.ttf"),
    "Noto Sans Thai": ("fontpkg_noto_sans_thai", "files/NotoSansThai[wdth,wght].ttf"),
    "Noto Sans CJK JP": ("noto_cjk_sans_jp_regular", "NotoSansCJKjp-Regular.otf"),
    "DejaVu Sans": ("matplotlib", "mpl-data/fonts/ttf/DejaVuSans.ttf"),
}
TEXT = next(iter(FAMILIES))
JOINERS = "\u200c\u200d"  # invisible, but Persian spelling needs them


@cache
def font_file(family: str) -> Path:
    package, name = FAMILIES[family]
    spec = find_spec(package)  # importing matplotlib would take longer than a printout
    if not (spec and spec.origin):
        raise ModuleNotFoundError(f"The package {package} is not installed.")
    return Path(spec.origin).parent / name


@cache
def _characters(family: str) -> frozenset[int]:
    from fontTools.ttLib import TTFont

    with TTFont(font_file(family), lazy=True) as font:
        return frozenset(font.getBestCmap())


def printable(text: str, *, ascii_only: bool = False) -> str:
    """PDF/A forbids a missing glyph, so a character that no font has is spelled as `[U+0915]`."""

    def shown(character: str) -> str:
        if not (character.isprintable() or character in JOINERS):
            return " "
        if character.isascii() or (
            not ascii_only and any(ord(character) in _characters(each) for each in FAMILIES)
        ):
            return character
        return f"[U+{ord(character):04X}]"

    return "".join(map(shown, text))
