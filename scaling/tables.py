"""Tables of fitted laws for a write-up, as a DataFrame or as LaTeX, Markdown or CSV."""

from scaling.report.law_table import build_law_table, format_law_table

__all__ = ["build_law_table", "format_law_table"]
