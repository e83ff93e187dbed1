"""Prints results on standard output. Users' text is never interpreted as markup or controls."""

import io
import json
import math
import sys
from collections.abc import Iterable
from typing import Any

lazy from rich.console import Console
lazy from rich.padding import Padding

lazy from scaling.core.text import escape_control_characters, format_table
lazy from scaling.report.formatting import Answer, Table

_INDENT = "  "


def configure_streams() -> None:
    """Escape the characters that a stream's encoding lacks, instead of raising an error."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def print_json(content: Any) -> None:
    """Print `content` as strict JSON: a DataFrame as a list of rows, NaN and infinity as null."""
    print(json.dumps(_to_strict_json(content), indent=2, allow_nan=False))


def print_answers(answers: Iterable[Answer], *, truncate_tables: bool = False) -> None:
    """Print the non-empty `answers`.

    With `truncate_tables`, a table loses the trailing columns that would wrap in the terminal.
    """
    console = Console(markup=False, highlight=False, emoji=False)
    max_width = sys.maxsize
    if truncate_tables and console.is_terminal:
        max_width = console.width - len(_INDENT)
    for answer in answers:
        if not (answer.sentences or answer.table):
            continue
        console.print(escape_control_characters(answer.question), style="bold", soft_wrap=True)
        for line in _format_to_width(answer.table, max_width) if answer.table else ():
            print(_INDENT + line)
        for sentence in map(escape_control_characters, answer.sentences):
            if console.is_terminal:
                console.print(Padding(console.render_str(sentence), (0, 0, 0, len(_INDENT))))
            else:
                print(_INDENT + sentence)
        print()


def _format_to_width(table: Table, max_width: int) -> list[str]:
    """Return the lines of as many leading columns as fit in `max_width`, and at least two."""
    for column_count in range(len(table.header), 1, -1):
        rows = [row[:column_count] for row in table.texts]
        header_line, _rule, *row_lines = format_table(table.header[:column_count], rows)
        lines = [header_line, *row_lines]
        if max(map(len, lines)) <= max_width:
            break
    return lines


def _to_strict_json(content: Any) -> Any:
    if hasattr(content, "columns"):
        content = content.to_dict("records")
    if isinstance(content, dict):
        return {key: _to_strict_json(value) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return [_to_strict_json(value) for value in content]
    return None if isinstance(content, float) and not math.isfinite(content) else content
