"""The one exception for a user's mistake, and the wording of the commonest mistake."""

from collections.abc import Iterable
from difflib import get_close_matches


class TaskvecError(ValueError):
    """A mistake that the user can put right. The message names the cause and the cure."""


def unknown(kind: str, name: str, known: Iterable[str]) -> TaskvecError:
    """The error for a name that is not among `known`, pointing to the nearest one."""
    names = sorted(known)
    nearest = get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    hint = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."
    return TaskvecError(f"Unknown {kind} '{name}'. {hint}")
