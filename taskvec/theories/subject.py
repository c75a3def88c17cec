"""What every claim about a language model receives."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from taskvec.theories.claim import NotApplicable

if TYPE_CHECKING:
    from transformer_lens.model_bridge import TransformerBridge

    from taskvec.engine import Engine
    from taskvec.tasks import Task
    from taskvec.tasks.concepts import Hierarchy

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class AuditedModel:
    """A language model under audit. `tasks`, `concepts` and `hierarchy` are the user's, if any."""

    model: "TransformerBridge"
    engine: "Engine"
    seed: int = 0
    tasks: tuple["Task", ...] = ()
    concepts: tuple["Task", ...] = ()
    hierarchy: "Hierarchy | None" = None
    _measured: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    def measure(self, measurement: Callable[..., T], *arguments: Hashable) -> T:
        """`measurement(self, *arguments)`, made once however many claims ask for it.

        A measurement that raises `NotApplicable` gives every such claim the same reason.
        """
        key = (measurement, *arguments)
        if key not in self._measured:
            try:
                self._measured[key] = measurement(self, *arguments)
            except NotApplicable as reason:
                self._measured[key] = NotApplicable(str(reason))
        if isinstance(self._measured[key], NotApplicable):
            raise NotApplicable(str(self._measured[key]))
        return self._measured[key]
