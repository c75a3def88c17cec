"""Finding the header of a table, and the columns that hold inputs and answers."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from taskvec.errors import TaskvecError, unknown
from taskvec.tasks.pairs import Row

# A row of a sheet or a delimited file that is not blank: its number, and its cells.
Line = tuple[int, list[Any]]

HEADER_SEARCH = 20

_USUAL_NAMES = {
    "input": r"inputs?|question|query|prompt|source|src|x",
    "output": r"outputs?|answers?|target|tgt|label|response|completion|y",
}
_HEADING_WORDS = re.compile(
    "|".join(_USUAL_NAMES.values()) + r"|word|text|sentence|term|from|to|in|out|key|value|name"
    r"|verb|noun|adjective|lemma|base|form|present|past|tense|singular|plural|antonym|opposite"
    r"|synonym|category|class|sentiment|country|capital|city|translation|english|french|german"
    r"|spanish|italian|en|fr|de|es"
)


@dataclass(frozen=True)
class Columns:
    """The names that the user gave for the two columns, if any."""

    input: str | None = None
    output: str | None = None

    def find(self, names: Sequence[Any]) -> tuple[int, int]:
        """The positions of the input and the answer among `names`, which are surely a header."""
        shown = [str(name).strip() for name in names]
        filled = [at for at, name in enumerate(shown) if name]
        inputs, outputs = self._candidates(names)
        for given, found in ((self.input, inputs), (self.output, outputs)):
            if given is not None and not found:
                raise unknown("column", str(given), filter(None, shown))
        if len(filled) == 2:
            inputs = inputs or [at for at in filled if at not in outputs][:1]
            outputs = outputs or [at for at in filled if at not in inputs]
        if len(inputs) != 1 or len(outputs) != 1 or inputs == outputs:
            listed = ", ".join(repr(shown[at][:30]) for at in filled[:12])
            raise TaskvecError(
                f"Ambiguous columns: cannot tell the input and the answer among {listed}. Name two "
                "columns 'input' and 'output', or choose them with --input-column and "
                "--output-column (input_column= and output_column= in Python)."
            )
        return inputs[0], outputs[0]

    def named_in(self, cells: Sequence[Any]) -> bool:
        """Whether these cells are recognisably the header."""
        inputs, outputs = self._candidates(cells)
        if self.input is None and self.output is None:
            return bool(inputs and outputs)
        chosen = (self.input is None or inputs) and (self.output is None or outputs)
        return bool(chosen) and filled_cells(cells) > 1

    def _candidates(self, names: Sequence[Any]) -> tuple[list[int], list[int]]:
        keys = [_key(name) for name in names]

        def matching(role: str, given: str | None, taken: str | None) -> list[int]:
            if given is not None:
                exact = [at for at, name in enumerate(names) if name == given]
                return exact or [at for at, key in enumerate(keys) if key == _key(given)]
            free = [at for at, key in enumerate(keys) if taken is None or key != _key(taken)]
            plain = [at for at in free if keys[at] == role]
            return plain or [at for at in free if re.fullmatch(_USUAL_NAMES[role], keys[at])]

        inputs = matching("input", self.input, self.output)
        return inputs, matching("output", self.output, self.input)


def filled_cells(cells: Sequence[Any]) -> int:
    return len(cells) - cells.count("")


def table_rows(lines: Sequence[Line], columns: Columns, name: str) -> list[Row]:
    """The input and answer of each line below the header. Titles above the header are skipped."""
    if not lines:
        return []
    start = _header(lines, columns)
    if start is None:
        return _rows_without_usual_header(lines, columns, name)
    return _pick(lines[start + 1 :], *columns.find(lines[start][1]), width=len(lines[start][1]))


def _header(lines: Sequence[Line], columns: Columns) -> int | None:
    for at, (number, cells) in enumerate(lines[:HEADER_SEARCH]):
        if not columns.named_in(cells):
            continue
        # "question, answer" may be one pair among others, whose forerunners are no title.
        if at and lines[at - 1][0] == number - 1:
            above = lines[at - 1][1]
            if filled_cells(above) >= filled_cells(cells) and not str(above[0]).startswith("#"):
                raise TaskvecError(
                    f"Row {number} looks like the header, but the row above it looks like a pair. "
                    "Make the header (input, output) the first row."
                )
        return at
    return None


def _rows_without_usual_header(lines: Sequence[Line], columns: Columns, name: str) -> list[Row]:
    start = next((at for at, (_, cells) in enumerate(lines) if filled_cells(cells) > 1), None)
    if start is None:
        raise TaskvecError(
            "Found only one column. A task needs two, input and output, separated by commas, "
            "semicolons or tabs."
        )
    number, first = lines[start]
    if columns != Columns() or filled_cells(first) > 2:
        return _pick(lines[start + 1 :], *columns.find(first), width=len(first))
    left, right = (at for at, cell in enumerate(first) if cell != "")
    own_words = _key(name).split()
    words = _key(f"{first[left]} {first[right]}").split()
    if len(words) > 1 and all(w in own_words or _HEADING_WORDS.fullmatch(w) for w in words):
        left, right = columns.find(first)
        reading, start = "the header", start + 1
    else:
        reading = "a pair, not as a header"
        # With no header, only a blank row tells a title from a pair that lacks its answer.
        start = 0 if start and lines[start - 1][0] == number - 1 else start
    rows = _pick(lines[start:], left, right, width=max(left, right) + 1)
    warnings.warn(
        f"{name}: row {number} ({first[left]!r}, {first[right]!r}) was read as {reading}. To be "
        "sure, head the columns 'input' and 'output', or choose them by name.",
        stacklevel=2,
    )
    return rows


def _pick(lines: Sequence[Line], input_at: int, output_at: int, width: int) -> list[Row]:
    rows: list[Row] = []
    for number, cells in lines:
        if len(cells) > width and filled_cells(cells[width:]):
            raise TaskvecError(
                f"Row {number} has more cells than the table has columns. Put quotes around text "
                "that holds the separator, and give each further answer a row of its own."
            )
        given, wanted = (cells[at] if at < len(cells) else "" for at in (input_at, output_at))
        rows.append((f"Row {number}", given, wanted))
    return rows


def _key(name: Any) -> str:
    return re.sub(r"[\W_]+", " ", str(name)).strip().casefold() or str(name)
