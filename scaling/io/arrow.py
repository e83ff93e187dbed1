"""Conversions between Arrow and pandas that preserve every value."""

from contextlib import suppress

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_MAX_EXACT_FLOAT_INTEGER = 2**53
_TYPE_REPLACEMENTS = {
    pa.string_view(): pa.large_string(),
    pa.binary_view(): pa.large_binary(),
    pa.float16(): pa.float32(),
    pa.null(): pa.float64(),
}


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Wrap the columns of `table` without a copy, and apply its pandas metadata.

    Unnamed index columns are dropped, named ones are listed in `attrs["index_columns"]`, and
    periods become their start times.
    """
    metadata = table.schema.pandas_metadata or {}
    index_names = [name for name in metadata.get("index_columns", ()) if name in table.column_names]
    unnamed = [name for name in index_names if name.startswith("__") and name.endswith("__")]
    table = table.drop_columns(unnamed)
    arrays = [pd.arrays.ArrowExtensionArray(column) for column in table.columns]
    frame = pd.DataFrame(dict(enumerate(arrays)), copy=False)
    frame = frame.set_axis(table.column_names, axis="columns")
    for column in metadata.get("columns", ()):
        name = column.get("field_name")
        if str(column["numpy_type"]).startswith("period[") and name in frame:
            ordinals = table[name].cast(pa.int64()).fill_null(pd.NaT.value).to_numpy()
            dtype = pd.api.types.pandas_dtype(column["numpy_type"])
            frame[name] = pd.arrays.PeriodArray(ordinals, dtype)  # type: ignore[arg-type]
    if named := [name for name in index_names if name not in unnamed]:
        frame.attrs["index_columns"] = named
    return frame


def normalize_type(column: pd.Series) -> pd.Series:
    """Return `column` in a type that pandas can compute on.

    Python scalars of one type become an Arrow array. Scalars of mixed types stay objects.
    """
    if isinstance(column.dtype, pd.PeriodDtype):
        return pd.Series(pd.PeriodIndex(column).to_timestamp(), column.index, name=column.name)
    values = None
    if isinstance(column.dtype, pd.ArrowDtype):
        values = pa.array(column)
    elif has_scalar_objects(column):
        if pd.api.types.infer_dtype(column) == "date":
            # Arrow would truncate the datetimes among dates.
            column = column.map(pd.Timestamp, na_action="ignore")
        with suppress(pa.ArrowException, OverflowError, TypeError):
            values = pa.array(column, from_pandas=True)
    if values is None:
        return column
    array = pd.arrays.ArrowExtensionArray(_cast_to_basic_type(pa.chunked_array(values)))
    return pd.Series(array, column.index, name=column.name, copy=False)


def has_scalar_objects(column: pd.Series) -> bool:
    """Return whether `column` holds Python scalars, as opposed to arrays, paths or bytes."""
    if column.dtype != object:
        return False
    first_value = next(iter(column.dropna()), "")
    return pd.api.types.is_scalar(first_value) and not isinstance(first_value, bytes)


def to_series(values: pa.ChunkedArray, index: pd.Index) -> pd.Series:
    """Convert `values` to a NumPy-backed series. Times of day become durations since midnight.

    Nested and binary values stay in Arrow, as do integers with nulls that floats would round.
    """
    if pa.types.is_decimal(values.type):
        values = _cast_decimals(values)
    elif pa.types.is_time(values.type):
        values = values.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
    elif pa.types.is_boolean(values.type) and values.null_count:
        values = values.cast(pa.float64())
    is_flat = pa.types.is_primitive(values.type) or pa.types.is_dictionary(values.type)
    is_text = values.type in (pa.string(), pa.large_string())
    if not (is_flat or is_text) or _would_round(values):
        return pd.Series(pd.arrays.ArrowExtensionArray(values), index)
    series: pd.Series = values.to_pandas(date_as_object=False)
    return series.set_axis(index)


def _cast_to_basic_type(values: pa.ChunkedArray) -> pa.ChunkedArray:
    if values.type == pa.uuid():
        return pa.chunked_array([[key and str(key) for key in values.to_pylist()]], pa.string())
    if isinstance(values.type, pa.BaseExtensionType):
        return _cast_to_basic_type(values.cast(values.type.storage_type))
    if pa.types.is_dictionary(values.type):
        value_type = _TYPE_REPLACEMENTS.get(values.type.value_type, values.type.value_type)
        return values.cast(pa.dictionary(pa.int32(), value_type))
    return values.cast(_TYPE_REPLACEMENTS.get(values.type, values.type))


def _cast_decimals(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cast to the nearest floats or to integers. Integers beyond int64 become text."""
    text = values.cast(pa.string())  # A direct cast to float64 is not correctly rounded.
    if values.type.scale:
        return text.cast(pa.float64())
    with suppress(pa.ArrowInvalid):
        return text.cast(pa.int64())
    return text


def _would_round(values: pa.ChunkedArray) -> bool:
    if not (pa.types.is_integer(values.type) and values.null_count):
        return False
    extremes = pc.min_max(values).as_py().values()
    return any(abs(extreme or 0) > _MAX_EXACT_FLOAT_INTEGER for extreme in extremes)
