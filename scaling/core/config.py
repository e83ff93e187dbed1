"""The base class of the experiment file's sections, and their validation."""

import difflib
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, model_validator
from pydantic_core import ErrorDetails

from scaling.core.errors import ParameterError

PositiveCount = Annotated[int, Field(gt=0, le=10**12)]


class Settings(BaseModel):
    """Immutable settings that reject unknown keys, so that a misspelt key is never ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, dict) and cls.model_config["extra"] == "forbid":
            for key in values.keys() - cls.model_fields.keys():
                matches = difflib.get_close_matches(str(key).lower(), cls.model_fields, n=1)
                if matches:
                    hint = f"Did you mean {matches[0]!r}?"
                else:
                    hint = f"Valid keys: {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown key {key!r}. {hint}")
        return values


def parse_settings[T](schema: type[T] | Any, values: Any, section: str = "") -> T:
    """Validate `values` against `schema`, and return the parsed settings.

    Args:
        schema: A `Settings` subclass, or any type that pydantic validates.
        values: The raw values, such as a table of a TOML file.
        section: The dotted path of `values` in the experiment file, for error messages.

    Raises:
        ParameterError: Validation failed. The message has a line for each invalid key.
    """
    try:
        settings: T = TypeAdapter(schema).validate_python(values)
    except ValidationError as error:
        messages_by_key: dict[str, list[str]] = {}
        for details in error.errors():
            key = ".".join(filter(None, [section, *_iterate_key_path(details, values)]))
            message = details["msg"].removeprefix("Value error, ")
            messages_by_key.setdefault(key or "top level", []).append(message)
        lines = [
            f"{key}: {'; or '.join(dict.fromkeys(messages))}"
            for key, messages in messages_by_key.items()
        ]
        raise ParameterError("\n  ".join(["Invalid experiment settings:", *lines])) from None
    return settings


def _iterate_key_path(details: ErrorDetails, values: Any) -> Iterator[str]:
    """Yield the keys that lead to an error, without pydantic's names of union members."""
    for key in details["loc"]:
        if isinstance(values, dict) and key in values:
            values = values[key]
            yield str(key)
    if details["type"] == "missing":
        yield str(details["loc"][-1])
