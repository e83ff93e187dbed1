"""Renders charts to SVG, PNG and PDF, without a browser or the network."""

import multiprocessing
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import vl_convert
lazy import altair as alt

from scaling.core.errors import ParameterError
from scaling.core.filesystem import write_atomically
from scaling.core.resources import count_usable_cores
from scaling.core.text import escape_control_characters
from scaling.report.charts.chart import Chart
from scaling.report.charts.fonts import require_fonts
from scaling.training.worker_pool import get_shared_worker

type AnyChart = Chart | alt.TopLevelMixin

FORMATS = ("svg", "png", "pdf")

_PNG_SCALE = 2


def render_svg(chart: AnyChart) -> str:
    """Render `chart`, skipping Altair's schema validation, which is slower than rendering."""
    if isinstance(chart, Chart):
        return vl_convert.vegalite_to_svg(escape_strings(chart.to_dict()))
    with alt.data_transformers.enable("default", max_rows=None):
        return vl_convert.vegalite_to_svg(escape_strings(chart.to_dict(validate=False)))


def start_rendering(chart: Chart) -> Callable[[], str]:
    """Start `render_svg` in the shared worker process, and return a function that awaits the SVG.

    A thread would not run concurrently, because vl-convert holds the GIL. With one core, or in a
    daemon process, which cannot have children, the returned function renders in this process.
    """
    if count_usable_cores() < 2 or multiprocessing.current_process().daemon:
        return partial(render_svg, chart)
    spec = escape_strings(chart.to_dict())
    return get_shared_worker().submit(vl_convert.vegalite_to_svg, spec).result


def save(chart: AnyChart, *paths: str | Path) -> str:
    """Write `chart` to each of `paths`, in the format of its suffix, and return the SVG.

    Raises:
        ParameterError: A suffix is not .svg, .png or .pdf, or a path is not writable.
        MissingDependencyError: A font that a PNG or PDF file needs is not installed.
    """
    for path in paths:
        if _get_format(path) not in FORMATS:
            raise ParameterError(f"A chart's path must end in .svg, .png or .pdf, got {path}.")
    svg = render_svg(chart)
    if any(_get_format(path) != "svg" for path in paths):
        require_fonts(svg)
    for path in map(Path, paths):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, convert_svg(svg, _get_format(path)))
        except OSError as error:
            reason = (error.__cause__ or error).args[-1]
            raise ParameterError(f"Cannot write {path}: {reason}. Choose another path.") from error
    return svg


def convert_svg(svg: str, file_format: str) -> bytes:
    """Return the content of a file of `file_format`, one of `FORMATS`."""
    if file_format == "png":
        return vl_convert.svg_to_png(svg, scale=_PNG_SCALE)
    if file_format == "pdf":
        return vl_convert.svg_to_pdf(svg)
    return svg.encode()


def escape_strings(content: Any) -> Any:
    """Escape the control characters in nested JSON `content`. They make vl-convert abort."""
    if isinstance(content, str):
        return content if content.isprintable() else escape_control_characters(content)
    if isinstance(content, dict):
        return {escape_strings(key): escape_strings(value) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return list(map(escape_strings, content))
    return content


def _get_format(path: str | Path) -> str:
    return Path(path).suffix.lower().removeprefix(".")
