"""Values as a reader sees them, alike in the terminal, the notebook and the report."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from taskvec.stats import Estimate

MISSING = "–"

# Control characters could drive a terminal or reorder a line, and surrogates cannot be encoded.
_UNSEEN = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True)
class Column:
    heading: str
    cells: list[str]
    numeric: bool


def visible(text: str) -> str:
    """`text` with its control characters spelled out. Line breaks and tabs stay."""
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text)


def number(value: float) -> str:
    """Three decimals for everyday sizes. Nothing is rounded to 0, nor hidden just below 1."""
    size = abs(value)
    if math.isnan(value):
        return MISSING
    if size == 0:
        return "0.000"
    if size < 1e-3 or size >= 1e6:
        return f"{value:.1e}" if size < 1 else f"{value:.2e}"
    if 0.9995 <= size < 0.9999995:
        return f"{value:.6f}".rstrip("0")
    decimals = 4 if size < 0.01 else 3 if size < 10 else max(0, 3 - int(math.log10(size)))
    return f"{value:.{decimals}f}"


def cell(value: Any) -> str:
    """A number, a (low, high) interval, an `Estimate`, a truth value, a gap, a list or text."""
    if _is_missing(value):
        return MISSING
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return str(value)
    if isinstance(value, Real):
        return number(float(value))
    if isinstance(value, Estimate):
        return f"{cell(value.value)} {cell(value.interval)}"
    if isinstance(value, tuple | list | np.ndarray):
        listed = ", ".join(map(cell, value))
        return f"[{listed}]" if _is_numeric(value) else listed
    return visible(str(value))


def columns(frame: pd.DataFrame) -> list[Column]:
    return [_column(str(name), list(values)) for name, values in frame.items()]


def _column(heading: str, values: Sequence[Any]) -> Column:
    present = [value for value in values if not _is_missing(value)]
    # A gap makes pandas store layers or counts as floats. Shares can be whole too, but not above 1.
    whole = len(present) < len(values) and all(_is_whole(value) for value in present)
    if whole and (heading.endswith("layer") or max(present, default=0) > 1):
        values = [None if _is_missing(value) else int(value) for value in values]
    return Column(visible(heading), [cell(value) for value in values], _is_numeric(present))


def _is_missing(value: Any) -> bool:
    return bool(pd.api.types.is_scalar(value) and pd.isna(value))


def _is_whole(value: Any) -> bool:
    return isinstance(value, float) and value.is_integer() and abs(value) < 1e15


def _is_numeric(value: Any) -> bool:
    if isinstance(value, tuple | list | np.ndarray):
        return all(_is_missing(part) or _is_numeric(part) for part in value)
    return isinstance(value, Real | Estimate) and not isinstance(value, bool)
