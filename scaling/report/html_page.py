"""Renders the report as one self-contained HTML file."""

import base64
import hashlib
import json
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
import vl_convert

from scaling.core.filesystem import get_cache_directory, write_atomically
from scaling.core.text import escape_control_characters
from scaling.report.captions import SECTION_TITLES
from scaling.report.charts import live
from scaling.report.charts.export import FORMATS, escape_strings
from scaling.report.formatting import Table
from scaling.report.sections import Block, Figure, ReportContents
from scaling.report.text import explorer

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("scaling.report", "assets"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: escape_control_characters(value) if type(value) is str else value,
)

_EMBEDDED_FORMATS = ("svg", "pdf")  # The page rasterises the SVG to export a PNG.


def render_page(
    contents: ReportContents,
    sections: Mapping[str, Sequence[Block]],
    measures: list[dict[str, Any]],
    figure_files: Mapping[str, Mapping[str, bytes]],
) -> str:
    """Return the HTML of `contents`.

    Args:
        contents: The title and the answers.
        sections: The blocks of each non-empty section.
        measures: The result of `contents.build_explorer_data`.
        figure_files: The exported content of each figure, by name and format.
    """
    figures = {
        block.name: {
            "panels": [live.build_live_panel(block.chart, panel) for panel in block.chart.panels],
            "files": {
                key: _encode_file(figure_files[block.name][key]) for key in _EMBEDDED_FORMATS
            },
        }
        for blocks in sections.values()
        for block in blocks
        if isinstance(block, Figure)
    }
    data = {
        "config": live.LIVE_CONFIG,
        "figures": figures,
        "explorer": {
            "measures": measures,
            "charts": live.build_explorer_specs(),
            "messages": explorer.MESSAGES,
        },
    }
    scripts = [_load_vega_bundle(), _read_asset("charts.js") + _read_asset("explorer.js")]
    return TEMPLATES.get_template("page.html").render(
        contents=contents,
        sections=sections,
        titles=SECTION_TITLES,
        measures=measures,
        formats=FORMATS,
        data=_encode_script_json(data),
        scripts=scripts,
        script_hashes=" ".join(map(_compute_script_hash, scripts)),
        style=_read_asset("page.css"),
        compute_bar_positions=compute_bar_positions,
    )


def compute_bar_positions(table: Table) -> dict[tuple[int, int], list[float]]:
    """Return the geometry of the interval bar of each cell that has a gain, by (row, column).

    Each is [zero, low, high, value], in percent of the range of the gains in its column.
    """
    positions = {}
    for column, cells in enumerate(zip(*table.rows, strict=True)):
        gains = {row: cell.gain for row, cell in enumerate(cells) if cell.gain}
        values = np.array([(0, gain.low, gain.high, gain.value) for gain in gains.values()])
        finite_values = values[np.isfinite(values)]
        if len(finite_values) and np.ptp(finite_values):
            percentages = 100 * (values - finite_values.min()) / np.ptp(finite_values)
            percentages = np.nan_to_num(percentages).clip(0, 100).round(1)
            for row, bar in zip(gains, percentages.tolist(), strict=True):
                positions[row, column] = bar
    return positions


def _encode_file(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content)).decode()


def _read_asset(name: str) -> str:
    return files("scaling.report").joinpath("assets", name).read_text("utf-8")


def _encode_script_json(content: Any) -> str:
    """Return `content` as JSON without "<", so that no string can close its <script> element."""
    text = json.dumps(escape_strings(content), separators=(",", ":"), allow_nan=False)
    return text.replace("<", "\\u003c")


def _compute_script_hash(script: str) -> str:
    """Return the Content Security Policy source that allows the inline `script`."""
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return f"'sha256-{digest}'"


def _load_vega_bundle() -> str:
    """Return Vega, Vega-Lite and Vega-Embed as one script. Bundling is slow, so it is cached."""
    path = get_cache_directory() / f"vega-{version('vl-convert-python')}.js"
    with suppress(OSError):
        return path.read_text("utf-8")
    bundle = vl_convert.javascript_bundle()  # type: ignore[call-arg]
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, bundle.encode())
    return bundle
