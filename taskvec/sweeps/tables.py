"""Tidy rows, with one plain value in each place, and CSV that a spreadsheet cannot run."""

import re
from typing import Any

import pandas as pd

from taskvec.probing.result import ProbeResult
from taskvec.results import Result

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")


def tidy_rows(result: Result) -> list[dict[str, Any]]:
    """A result's table, with each interval as the columns `low` and `high`."""
    rows = []
    for record in result.table.to_dict("records"):
        row: dict[str, Any] = {}
        for column, value in record.items():
            if column.endswith("interval"):
                prefix = column.removesuffix("interval")
                bounds = value if isinstance(value, tuple) else (None, None)
                row[f"{prefix}low"], row[f"{prefix}high"] = bounds
            else:
                row[column] = None if pd.isna(value) else value
        if isinstance(result, ProbeResult):
            row["learns_in_context"] = result.learns_in_context
        rows.append(row)
    return rows


def as_csv(table: pd.DataFrame) -> bytes:
    """Text that would open as a formula gets a leading apostrophe. Numbers stay as they are."""

    def inert(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value

    return table.astype(object).map(inert).astype(table.dtypes).to_csv(index=False).encode()
