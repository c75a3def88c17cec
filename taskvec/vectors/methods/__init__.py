"""The extraction methods. Each is a function from a `Study` to an `Extraction`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from taskvec.engine import Site
from taskvec.errors import unknown
from taskvec.vectors.methods.difference import difference
from taskvec.vectors.methods.distilled import distilled
from taskvec.vectors.methods.ffn import ffn
from taskvec.vectors.methods.function import function
from taskvec.vectors.methods.gated import gated
from taskvec.vectors.methods.learned import learned
from taskvec.vectors.methods.state import state
from taskvec.vectors.study import Extraction, Study


@dataclass(frozen=True)
class Method:
    """`site` is the hook that a model needs for it. A `supervised` one is trained on labels.

    Raise `revision` when a change alters its vectors: sweeps then redo the cells that used it.
    """

    run: Callable[[Study], Extraction]
    site: Site
    supervised: bool = False
    revision: int = 0


METHODS = {
    "state": Method(state, "resid_post"),
    "difference": Method(difference, "resid_post"),
    "function": Method(function, "z"),
    "ffn": Method(ffn, "mlp_out"),
    "distilled": Method(distilled, "resid_post", revision=1),
    "learned": Method(learned, "resid_post", supervised=True, revision=1),
    "gated": Method(gated, "z", supervised=True, revision=1),
}


def method_names(names: str | Sequence[str]) -> list[str]:
    """The names as a list without repeats, or an error that points to the nearest."""
    listed = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    for name in listed:
        if name not in METHODS:
            raise unknown("method", name, METHODS)
    return listed
