"""The tasks that ship with taskvec. `scripts/builtin_tasks` makes their files."""

import json
from functools import cache
from pathlib import Path

from taskvec.errors import unknown

DATA = Path(__file__).parent / "data"


@cache
def catalogue() -> dict[str, dict[str, str]]:
    """Each built-in's family, description, source and licence, by name."""
    return json.loads((DATA / "catalogue.json").read_bytes())


def builtin_names(family: str | None = None) -> list[str]:
    """The names that `Task.load` knows: all of them, or those of one family."""
    families = {about["family"] for about in catalogue().values()}
    if family is not None and family not in families:
        raise unknown("family", family, families)
    return [name for name, about in catalogue().items() if family in (None, about["family"])]
