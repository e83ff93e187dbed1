"""Reader of JSON Lines and of JSON arrays of objects."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.json

from scaling.core.errors import FileFormatError
from scaling.core.resources import require_memory
from scaling.io import delimited
from scaling.io.arrow import to_frame

SUFFIXES = (".jsonl", ".ndjson", ".json")

_MEMORY_PER_LINES_BYTE = 2.5
_MEMORY_PER_ARRAY_BYTE = 10


def read_json(path: Path) -> pd.DataFrame:
    """Read one object a row, indexed by its line, or by its position from 1 in an array."""
    with delimited.open_text(path) as file:
        is_array = file.read(1) == "["
    memory_per_byte = _MEMORY_PER_ARRAY_BYTE if is_array else _MEMORY_PER_LINES_BYTE
    require_memory(delimited.estimate_text_bytes(path) * memory_per_byte, f"Reading {path}")
    return _read_array(path) if is_array else _read_lines(path)


def _read_array(path: Path) -> pd.DataFrame:
    with delimited.open_text(path) as file:
        text = file.read()
    try:
        records = json.loads(text)
        if not all(isinstance(record, dict) for record in records):
            raise ValueError("an item is not an object")
    except (ValueError, RecursionError) as error:
        raise FileFormatError(
            f"{path} is not a JSON array of objects ({error}). Write one object for each row."
        ) from None
    return pd.DataFrame(records, index=range(1, len(records) + 1), dtype=object)


def _read_lines(path: Path) -> pd.DataFrame:
    with delimited.open_text(path) as file:
        line_numbers = np.flatnonzero([bool(line.strip()) for line in file]) + 1
    options = pyarrow.json.ReadOptions(block_size=delimited.MAX_ROW_BYTES)
    with suppress(ValueError), delimited.open_bytes(path) as stream:
        return to_frame(pyarrow.json.read_json(stream, options)).set_axis(line_numbers)
    # Arrow rejects a field of mixed types, such as numbers and "NA", and reports no line number.
    with delimited.open_text(path) as file:
        lines = zip(line_numbers.tolist(), filter(str.strip, file), strict=True)
        records = [_parse_record(line, line_number, path) for line_number, line in lines]
    return pd.DataFrame(records, index=line_numbers, dtype=object)


def _parse_record(line: str, line_number: int, path: Path) -> dict[str, object]:
    with suppress(ValueError, RecursionError):
        if isinstance(record := json.loads(line), dict):
            return record
    raise FileFormatError(
        f"Line {line_number} of {path} is not a JSON object. Write one object on each line."
    )
