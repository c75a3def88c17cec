"""Soft head selection (SITE; Park et al. 2026): every head moves part way to its few-shot mean.

z ← (1 − a)·z + a·mean z at the last position, with one gate a = sigmoid(θ) for each head, trained
on labelled pairs from θ = 0. The loss covers the whole answer, and batches replace single prompts.
"""

import torch
from jaxtyping import Float
from torch import Tensor

from taskvec.engine import Edit
from taskvec.errors import TaskvecError
from taskvec.vectors.descent import Edits, Likelihood, descend
from taskvec.vectors.study import Extraction, Study, inputs_of

_STEPS = 40
_RATE = 0.2


def gated(study: Study) -> Extraction:
    if len(study.layers) < study.engine.n_layers:
        raise TaskvecError("The method 'gated' edits every layer, so it takes no layer.")
    means = study.few_shot_heads

    def blended(_: int, logits: Float[Tensor, "layer head"]) -> Edits:
        # The copy lets autograd keep the means even if the caller is in inference mode.
        values, gates = means.clone(), logits.sigmoid()[..., None]
        return [Edit("z", i, values[i], "blend", weight=gates[i]) for i in study.layers]

    train, start = Likelihood(study, study.labelled), torch.zeros(means.shape[:2])
    [logits] = descend(train, [start], blended, [_RATE], _STEPS, study.protocol.seed)
    vector = study.vector(
        "gated", means, study.layers, site="z", operation="blend", gates=logits.sigmoid()
    )
    return Extraction(vector, study.demonstrated | inputs_of(study.labelled))
