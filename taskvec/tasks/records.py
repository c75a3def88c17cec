"""Rows from values in memory: pairs, records with named fields, mappings and DataFrames."""

import sys
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import islice
from typing import Any

from taskvec.errors import TaskvecError
from taskvec.tasks.columns import Columns
from taskvec.tasks.limits import LIMITS, check_limit
from taskvec.tasks.pairs import Row


class Members(tuple[tuple[str, Any], ...]):
    """A JSON object as its (key, value) members: a dict would lose a repeated key's answers."""

    __slots__ = ()


def memory_rows(pairs: Any, columns: Columns) -> list[Row]:
    # Whoever holds a DataFrame has imported pandas; nobody else should wait for it.
    if "pandas" in sys.modules and isinstance(pairs, sys.modules["pandas"].DataFrame):
        chosen = pairs.iloc[:, list(columns.find(list(pairs.columns)))]
        values = chosen.astype(object).where(chosen.notna(), None)
        return [(f"Row {label!r}", x, y) for label, x, y in values.itertuples(name=None)]
    if isinstance(pairs, str | bytes) or not isinstance(pairs, Iterable):
        raise TaskvecError(
            "Task() takes (input, answer) pairs, a mapping or a DataFrame, not a "
            f"{type(pairs).__name__}. For a file or a built-in task, use Task.load()."
        )
    records = list(islice(pairs.items() if hasattr(pairs, "items") else pairs, LIMITS["rows"] + 1))
    check_limit("rows", len(records))
    return record_rows(((f"Pair {at}", record) for at, record in enumerate(records, 1)), columns)


def record_rows(records: Iterable[tuple[str, Any]], columns: Columns) -> list[Row]:
    """Rows from (place, record), where a record is two values or has named fields."""
    rows: list[Row] = []
    fields: tuple[str, str] | None = None

    @cache
    def positions(keys: tuple[str, ...]) -> tuple[int, int]:
        # Fields may come in any order, so the first record's choice binds the others by name.
        nonlocal fields
        input_at, output_at = (Columns(*fields) if fields else columns).find(keys)
        fields = fields or (keys[input_at], keys[output_at])
        return input_at, output_at

    for place, record in records:
        try:
            if isinstance(record, Members | Mapping) and record:
                members = record if isinstance(record, Members) else record.items()
                check_limit("columns", len(members))
                keys, values = zip(*members, strict=True)
                given, wanted = (values[at] for at in positions(keys))
            elif _is_two_values(record):
                given, wanted = record
            else:
                raise TaskvecError(
                    'Expected an input and an answer, such as {"input": "go", "output": "went"}.'
                )
        except TaskvecError as error:
            raise TaskvecError(f"{place}: {error}") from None
        rows.append((place, given, wanted))
    return rows


def _is_two_values(record: Any) -> bool:
    return (isinstance(record, list | tuple) or getattr(record, "ndim", 0) > 0) and len(record) == 2
