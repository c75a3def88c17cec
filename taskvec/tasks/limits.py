"""How large a task may be. The largest published ones have about 11,000 pairs."""

from taskvec.errors import TaskvecError

LIMITS = {
    "bytes": 64_000_000,
    "rows": 250_000,
    "columns": 1_000,
    "cells": 2_000_000,
    "characters in one text": 100_000,
    "levels of nesting": 100,
}


def check_limit(unit: str, amount: int) -> None:
    if amount > LIMITS[unit]:
        raise past_limit(unit)


def past_limit(unit: str) -> TaskvecError:
    return TaskvecError(
        f"Past the limit of {LIMITS[unit]:,} {unit}. Keep only the pairs that you need."
    )
