"""A sweep's folder: `cells/MODEL/TASK-seedS-KEY/` for each cell, and one sweep in it at a time.

A cell is finished when its `result.json`, which is written last, is there. The key in its name
stands for all its inputs, so a changed cell gets a new folder and leaves the old result alone.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from taskvec.errors import TaskvecError
from taskvec.storage import RESULT_FILE, StrPath, locked, result_folder, write_whole
from taskvec.sweeps.cells import Cell

CELLS = "cells"
TABLE_FILE = "table.csv"
FAILURE_FILE = "failure.txt"


@contextmanager
def reserved(out: StrPath) -> Iterator[Path]:
    """Hold `out` for this sweep."""
    folder = result_folder(out, overwrite=True).absolute()
    outputs = (folder / name for name in (RESULT_FILE, TABLE_FILE, "report.html"))
    if not (folder / CELLS).is_dir() and (taken := [path for path in outputs if path.exists()]):
        raise TaskvecError(f"{taken[0]} is not a sweep's. Choose another folder.")
    busy = f"Another sweep is running in {folder}. Wait for it to end, or choose another folder."
    with locked(folder / CELLS, busy):
        draft = f".{'?' * 32}.part"  # What a killed `write_whole` leaves.
        for path in (*folder.glob(draft), *(folder / CELLS).rglob(draft)):
            path.unlink()
        yield folder


def cell_folders(out: Path, cells: Sequence[Cell]) -> list[Path]:
    """Each cell's folder. One that exists is found by its key, so a new label costs no work."""
    known = {path.name.rpartition("-")[2]: path for path in sorted(out.glob(f"{CELLS}/*/*-*"))}
    return [known.setdefault(cell.key, _new_folder(out, cell)) for cell in cells]


def cell_files(place: Path) -> dict[str, bytes]:
    paths = (path for path in place.rglob("[!.]*") if path.is_file())
    return {path.relative_to(place).as_posix(): path.read_bytes() for path in paths}


def write_cell(place: Path, files: Mapping[str, bytes]) -> None:
    for name in sorted(files, key=lambda name: name == RESULT_FILE):
        write_whole(place / name, files[name])


def _new_folder(out: Path, cell: Cell) -> Path:
    model, *subject, seed = cell.labels.values()
    name = "-".join([*map(_safe, subject), f"seed{seed}", cell.key])
    return out / CELLS / _safe(model) / name


def _safe(label: str) -> str:
    """The end of a long path tells more than its start."""
    return re.sub(r"[^\w.=@]+", "-", label, flags=re.ASCII)[-60:].strip("-.") or "unnamed"
