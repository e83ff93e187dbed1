"""Checks that a chart's text can be drawn, because vl-convert silently drops what it cannot."""

from functools import cache
from xml.etree import ElementTree
from xml.sax.saxutils import escape, quoteattr

import vl_convert

from scaling.core.errors import MissingDependencyError
from scaling.core.text import format_names

_NONCHARACTER = "\U0010fffd"  # private use, so drawn as the glyph for a missing character


def require_fonts(svg: str) -> None:
    """Raise MissingDependencyError unless installed fonts can draw all the text in `svg`."""
    characters_by_family: dict[str, set[str]] = {}
    for element in ElementTree.fromstring(svg).iterfind(".//{*}text"):
        family = element.get("font-family", "sans-serif")
        characters_by_family.setdefault(family, set()).update(*element.itertext())
    for family, characters in characters_by_family.items():
        if _rasterize_text("x", family) == _rasterize_text("", family):
            raise MissingDependencyError(
                f"The font {family!r} is not installed. Install it, or choose another font."
            )
        missing = [
            character
            for character in sorted(characters)
            if not character.isascii()
            and _rasterize_text(character, family) == _rasterize_text(_NONCHARACTER, family)
        ]
        if missing:
            raise MissingDependencyError(
                f"No installed font has the characters {format_names(missing, 5)}. Install one "
                "that does, or save the chart as SVG."
            )


@cache
def _rasterize_text(text: str, family: str) -> bytes:
    return vl_convert.svg_to_png(
        '<svg xmlns="http://www.w3.org/2000/svg" width="24" height="24">'
        f'<text y="18" font-size="18" font-family={quoteattr(family)}>{escape(text)}</text></svg>'
    )
