"""Putting the theories' claims to a language model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from taskvec.errors import unknown
from taskvec.progress import track
from taskvec.storage import StrPath
from taskvec.theories.claim import Claim
from taskvec.theories.findings import Findings
from taskvec.theories.subject import AuditedModel

if TYPE_CHECKING:
    from transformer_lens.model_bridge import TransformerBridge

    from taskvec.tasks import Task

THEORIES: dict[str, Sequence[Claim[AuditedModel]]] = {
    "concepts": (),
}


def audit(
    model: "TransformerBridge",
    *,
    theories: Sequence[str] | None = None,
    tasks: "Sequence[Task | StrPath] | None" = None,
    seed: int = 0,
) -> Findings:
    """Check the claims of `theories` (by default all) on a model, each against its null."""
    from taskvec.engine import Engine
    from taskvec.tasks import Task

    names = list(dict.fromkeys(theories or THEORIES))
    for name in names:
        if name not in THEORIES:
            raise unknown("theory", name, THEORIES)
    loaded = tuple(task if isinstance(task, Task) else Task.load(task) for task in tasks or ())
    subject = AuditedModel(model, Engine(model), seed, loaded)
    claims = [claim for name in names for claim in THEORIES[name]]
    return Findings(
        subject=model.cfg.model_name,
        settings={"theories": names, "seed": seed},
        claims=[claim.run(subject) for claim in track(claims, "Checking claims")],
    )
