"""Writing files so that each appears whole or not at all, and nothing is replaced unasked."""

import json
import os
import uuid
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from taskvec.errors import TaskvecError

StrPath = str | os.PathLike[str]

RESULT_FILE = "result.json"


def write_whole(path: StrPath, content: str | bytes, *, overwrite: bool = True) -> Path:
    """Write beside `path`, then rename, so that a crash or a full disk leaves no half file."""
    target = Path(path).expanduser()
    if not overwrite and target.exists():
        raise _taken(target)
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise TaskvecError(f"Cannot write {target}: {error.strerror}.") from error
    return target


def result_folder(path: StrPath, *, overwrite: bool = False) -> Path:
    """Check that a result may go in `path`. Call it before the work, to fail early."""
    folder = Path(path).expanduser()
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise TaskvecError(f"Cannot write in {folder}: {nearest} is not a writable folder.")
    if not overwrite and (folder / RESULT_FILE).exists():
        raise _taken(folder / RESULT_FILE)
    return folder


def discard_result(folder: Path) -> None:
    """Remove a result and the files that it lists, so that none passes for part of the next."""
    record, listed = folder / RESULT_FILE, []
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        listed = [folder / name for name in json.loads(record.read_bytes())["files"]]
    # result.json vouches for the files beside it, so it goes first.
    for path in (record, *listed):
        if path.is_file() and path.parent.resolve().is_relative_to(folder.resolve()):
            path.unlink()


def locked(folder: Path, if_busy: str) -> AbstractContextManager[object]:
    """Keep other processes out of `folder`. The system drops the lock however this one ends."""
    try:
        return FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout as error:
        raise TaskvecError(if_busy) from error
    except OSError as error:
        raise TaskvecError(f"Cannot write in {folder}: {error.strerror}.") from error


def _taken(path: Path) -> TaskvecError:
    return TaskvecError(
        f"{path} already exists. Choose another place, or replace it with --overwrite "
        "(overwrite=True in Python)."
    )
