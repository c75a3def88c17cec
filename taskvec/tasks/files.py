"""Reading a task from a file, as a program or a spreadsheet saved it."""

import codecs
import csv
import io
import json
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from taskvec.errors import TaskvecError
from taskvec.tasks.columns import HEADER_SEARCH, Columns, Line, filled_cells, table_rows
from taskvec.tasks.limits import LIMITS, check_limit, past_limit
from taskvec.tasks.pairs import Pair, Row, merge
from taskvec.tasks.records import Members, record_rows
from taskvec.tasks.workbooks import workbook_rows

_SEPARATORS = ",;\t|"
# What pasting leaves behind: no-break and zero-width spaces, soft hyphens, colour codes.
_INVISIBLE = re.compile("[\xa0\u200b\ufeff\xad\x1b]")
# Numbers stay as they were written, so that 1.50 does not become 1.5.
_JSON = json.JSONDecoder(
    object_pairs_hook=Members, parse_int=str, parse_float=str, parse_constant=float, strict=False
)


def read(path: Path, columns: Columns) -> tuple[Pair, ...]:
    """The pairs in a file, whose format is told by its extension."""
    try:
        with path.open("rb") as file:
            if path.suffix.lower() not in _READERS:
                raise TaskvecError(f"Not a task file. Save it as one of {', '.join(_READERS)}.")
            content = file.read(LIMITS["bytes"] + 1)
        check_limit("bytes", len(content))
        if not content:
            raise TaskvecError("The file is empty. A task needs inputs, each with its answer.")
        rows = _READERS[path.suffix.lower()](content, columns, path.stem)
        check_limit("rows", len(rows))
        pairs = merge(rows)
    except OSError as error:
        raise TaskvecError(f"Cannot read {path}: {error.strerror}.") from error
    except TaskvecError as error:
        raise TaskvecError(f"{path}: {error}") from None
    texts = (text for pair in pairs for text in (pair.input, *pair.outputs))
    if odd := next(filter(_INVISIBLE.search, texts), None):
        warnings.warn(
            f"{path.name}: {odd[:60]!r} holds an invisible character, which was kept. A model "
            "that writes the text without it is marked wrong.",
            stacklevel=2,
        )
    return pairs


def _decode(content: bytes, name: str, cell_marks: Iterable[str]) -> str:
    """Text in one of the three encodings that Excel saves, with the size of its table checked."""
    utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if not utf16 and b"\0" in content:
        raise TaskvecError("It holds NUL bytes, so it is not plain text. Save it as UTF-8 text.")
    try:
        text = content.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        text = content.decode("cp1252", errors="replace")
        if utf16 or "\ufffd" in text or not content[: error.start].isascii():
            raise TaskvecError("The text is damaged or not UTF-8. Save it as UTF-8.") from error
        sample = text[max(0, error.start - 10) : error.start + 10]
        warnings.warn(
            f"{name} is not UTF-8, so it was read as Windows-1252: {sample!r}. If that looks "
            "wrong, save it as UTF-8.",
            stacklevel=2,
        )
    text = io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)
    check_limit("cells", sum(map(text.count, cell_marks)))
    return text.removesuffix("\x1a")


def _delimited(content: bytes, columns: Columns, name: str) -> list[Row]:
    text = _decode(content, name, _SEPARATORS + "\n")
    lines = list(islice(_lines(text, _separator(text, columns)), LIMITS["rows"] + 2))
    check_limit("rows", len(lines) - 1)
    return table_rows(lines, columns, name)


def _lines(text: str, separator: str) -> Iterator[Line]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            if cells and any(cells := list(map(str.strip, cells))):
                check_limit("columns", len(cells))
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise TaskvecError(
                f"Row {number}: a quote is not closed, or a cell is past the limit of "
                f"{LIMITS['characters in one text']:,} characters. Close or shorten it."
            ) from error
        raise TaskvecError(
            f"Row {number}: the quotes do not match ({error}). Put quotes around the whole cell, "
            'and double those inside it: "say ""hi""".'
        ) from error


def _separator(text: str, columns: Columns) -> str:
    """The separator that reveals a header, or else the one that most often gives two cells."""
    scores = {}
    for separator in _SEPARATORS:
        sample: list[list[str]] = []
        with suppress(TaskvecError):
            for _, cells in islice(_lines(text[:200_000], separator), 10 * HEADER_SEARCH):
                sample.append(cells)
        if any(columns.named_in(cells) for cells in sample[:HEADER_SEARCH]):
            return separator
        widths = [filled_cells(cells) for cells in sample]
        scores[separator] = (sum(width > 1 for width in widths), widths.count(2))
    best, second = sorted(scores, key=scores.__getitem__, reverse=True)[:2]
    if scores[best] == scores[second] and scores[best][0]:
        raise TaskvecError(
            f"Ambiguous columns: either {best!r} or {second!r} could be the separator. Add a "
            "header row that names the columns input and output."
        )
    return best


def _json(content: bytes, columns: Columns, name: str) -> list[Row]:
    return [
        (place, _json_text(given), [*map(_json_text, _listed(wanted))])
        for place, given, wanted in _json_rows(
            _decode(content, name, ("{", "[", ",", '":')), columns
        )
    ]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _json_text(value: Any) -> Any:
    if isinstance(value, Members):
        return TaskvecError(
            "Found a nested object where text should be. Give a plain list of "
            '{"input": ..., "output": ...}, or a map from input to answer.'
        )
    return json.dumps(value) if isinstance(value, bool) else value


def _json_rows(text: str, columns: Columns) -> list[Row]:
    """One document (a list of records, or a map from input to answer), or a record a line."""
    values = list(islice(_json_values(text), LIMITS["rows"] + 1))
    check_limit("rows", len(values))
    records: Iterable[tuple[str, Any]] = ((f"Line {line}", value) for line, value in values)
    if len(values) == 1 and isinstance(document := values[0][1], list | Members):
        check_limit("rows", len(document))
        if isinstance(document, list):
            records = ((f"Entry {at}", record) for at, record in enumerate(document, 1))
        else:
            return _map_rows(document, columns)
    return record_rows(records, columns)


def _map_rows(members: Members, columns: Columns) -> list[Row]:
    keys = [key for key, _ in members]
    if len(keys) <= HEADER_SEARCH and columns.named_in(keys):
        inputs, outputs = (members[at][1] for at in columns.find(keys))
        if isinstance(inputs, list):
            if not isinstance(outputs, list) or len(inputs) != len(outputs):
                raise TaskvecError("The lists of inputs and of answers must be equally long.")
            check_limit("rows", len(inputs))
            members = Members(zip(inputs, outputs, strict=True))
        elif len(keys) == 2 or columns != Columns():
            return record_rows([("Line 1", members)], columns)
    elif columns != Columns():
        raise TaskvecError("This is a map from input to answer: it has no columns to choose.")
    return record_rows(((f"Entry {at}", pair) for at, pair in enumerate(members, 1)), Columns())


def _json_values(text: str) -> Iterator[tuple[int, Any]]:
    line, start, end = 1, 0, 0
    visible = re.compile(r"\S")
    while found := visible.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = _JSON.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise TaskvecError(
                f"Line {error.lineno}, column {error.colno}: not valid JSON at "
                f"{text[max(0, error.pos - 15) : error.pos + 15]!r} ({error.msg}). JSON allows no "
                "comments, trailing commas or single quotes."
            ) from error
        except RecursionError:
            raise past_limit("levels of nesting") from None
        yield line, value


_READERS: dict[str, Callable[[bytes, Columns, str], list[Row]]] = {
    ".csv": _delimited,
    ".tsv": _delimited,
    ".txt": _delimited,
    ".xlsx": workbook_rows,
    ".json": _json,
    ".jsonl": _json,
    ".ndjson": _json,
}
