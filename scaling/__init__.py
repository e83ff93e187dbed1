"""Scaling laws for ROC curves.

Public names are imported on first use, so importing the package loads neither NumPy nor JAX.
"""

from scaling.core.display import set_html_renderer
lazy from scaling import charts, tables
lazy from scaling.api import collect, export, rebuild, relabel, run
lazy from scaling.core.errors import InputError
lazy from scaling.fitting import fit
lazy from scaling.public_study import Study
lazy from scaling.report.notebook import render_law_or_plan
lazy from scaling.roc import compare, roc_curve

__all__ = [
    "InputError",
    "Study",
    "charts",
    "collect",
    "compare",
    "export",
    "fit",
    "rebuild",
    "relabel",
    "roc_curve",
    "run",
    "tables",
]

# The lambda defers the import of the report until a notebook displays something.
set_html_renderer(lambda value: render_law_or_plan(value))
