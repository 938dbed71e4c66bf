"""Fonts for users' names, which may be in a script that matplotlib's own font lacks."""

from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text


def legible(text: str) -> str:
    """A character that no installed font has is written as its code point, not as a box."""
    return "".join(x if _family(x) is not None else f"[U+{ord(x):04X}]" for x in text)


def add_fallbacks(figure: Figure) -> Figure:
    for text in figure.findobj(Text):
        if needed := list(filter(None, map(_family, text.get_text()))):
            text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *needed])))
    return figure


@cache
def _family(character: str) -> str | None:
    """Empty where the default font will do."""
    if character.isascii() or _has(font_manager.findfont(font_manager.FontProperties()), character):
        return ""
    # Last Resort has a box for every character.
    regular = [
        font
        for font in font_manager.fontManager.ttflist
        if (font.style, font.weight) == ("normal", 400) and not font.name.startswith("Last Resort")
    ]
    regular.sort(key=lambda font: ("Sans" not in font.name, font.name))
    return next((font.name for font in regular if _has(font.fname, character)), None)


def _has(path: str, character: str) -> bool:
    with suppress(OSError, RuntimeError):  # a font may be damaged
        return ord(character) in _characters(path)
    return False


@cache
def _characters(path: str) -> frozenset[int]:
    return frozenset(font_manager.get_font(path).get_charmap())
