"""Progress bars on stderr."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

T = TypeVar("T")

_console = Console(stderr=True, force_jupyter=False)
_bars = Progress(console=_console, transient=True, redirect_stdout=False, redirect_stderr=False)


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield `items` under a bar that nests in other bars. Silent unless stderr is a terminal."""
    if not sys.stderr.isatty():
        yield from items
        return
    bar = _bars.add_task(escape(description), total=total)
    _bars.start()
    try:
        yield from _bars.track(items, total=total, task_id=bar)
    finally:
        _bars.remove_task(bar)
        if not _bars.tasks:
            _bars.stop()
