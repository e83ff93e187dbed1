"""Summary tables of the forecast benchmarks."""

import pandas as pd


def summarize_groups(scores: pd.DataFrame, column: str, title: str) -> pd.DataFrame:
    """Return the mean of each numeric column for each value of `column`, then for all rows."""
    summary = scores.groupby(column).mean(numeric_only=True)
    summary.loc["All"] = scores.mean(numeric_only=True)
    return summary.rename_axis(title)


def format_markdown(table: pd.DataFrame) -> str:
    """Format a pipe table, with the index as its first column."""

    def format_value(column: str, value: object) -> str:
        if isinstance(value, str):
            return value
        if column.lower().endswith("coverage"):
            return f"{value:.0%}"
        return f"{value:+.3f}" if column == "Bias" else f"{value:.3f}"

    rows = [[table.index.name, *table.columns], ["---"] * (1 + table.shape[1])]
    rows += [
        [name, *map(format_value, row.index, row, strict=True)] for name, row in table.iterrows()
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
