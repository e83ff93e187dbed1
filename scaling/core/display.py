"""Notebook display for objects of the layers below the report, which cannot import it."""

from collections.abc import Callable

type HtmlRenderer = Callable[[object], str | None]

_renderer: HtmlRenderer | None = None


def set_html_renderer(renderer: HtmlRenderer) -> None:
    """Install the function that `render_html` calls. `scaling/__init__.py` does so on import."""
    global _renderer
    _renderer = renderer


def render_html(value: object) -> str | None:
    """Return `value` as HTML for `_repr_html_`, or None to make IPython fall back to `repr`."""
    return _renderer(value) if _renderer else None
