"""The structure of an answer: a question, a table and sentences."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from scaling.core.types import Estimate


@dataclass(frozen=True)
class TableCell:
    """One cell of a table.

    Attributes:
        note: An explanation of `text`, which only the HTML report shows.
        gain: The value of `text`, which the HTML report draws as a bar.
    """

    text: str
    note: str = ""
    gain: Estimate | None = None


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[TableCell]]
    caption: str = ""

    @classmethod
    def from_rows(
        cls, header: Iterable[str], rows: Iterable[Iterable[object]], caption: str = ""
    ) -> Self:
        """Build a table, converting each value that is not a `TableCell` with `str`."""
        cells = [
            [value if isinstance(value, TableCell) else TableCell(str(value)) for value in row]
            for row in rows
        ]
        return cls(list(header), cells, caption)

    @property
    def texts(self) -> list[list[str]]:
        return [[cell.text for cell in row] for row in self.rows]

    @property
    def sentences(self) -> list[str]:
        """One sentence per row, for outputs that cannot show a table."""
        sentences = []
        for label, *values in self.texts:
            fields = zip(self.header[1:], values, strict=True)
            sentences.append(
                " ".join([f"{label}.", *(f"{name}: {text}." for name, text in fields)])
            )
        return sentences


@dataclass(frozen=True)
class Answer:
    """One section of the summary. `sentences` follow `table`.

    Attributes:
        evidence: The key of the report section that supports the answer.
        key: The answer's stable identifier in `laws.json`.
    """

    question: str
    sentences: list[str] = field(default_factory=list)
    table: Table | None = None
    evidence: str = ""
    is_urgent: bool = False
    key: str = ""
