"""Writing the analyses' tables into the manual."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from taskvec.storage import write_whole


def markdown(header: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def replace_block(page: Path, name: str, table: str) -> None:
    """Put `table` between the page's marks for `name`, and leave the prose alone."""
    opening, closing = f"<!-- verdicts: {name} -->", "<!-- end of verdicts -->"
    marked = re.compile(f"{re.escape(opening)}.*?{re.escape(closing)}", re.DOTALL)
    block = f"{opening}\n{table}\n{closing}"
    text, found = marked.subn(lambda _: block, page.read_text(encoding="utf-8"))
    write_whole(page, text if found else f"{text}\n## Verdicts: {name}\n\n{block}\n")
