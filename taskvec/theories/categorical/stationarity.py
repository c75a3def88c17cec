"""Whether training would leave the descent construction, if its matrices were set free.

Two softmax blocks get their best scalars g and α. Then gI and αI are treated as full matrices,
and each entry's mean gradient is divided by its standard error over 100 batches. The root mean
square of these z is about 1 at a stationary point.
"""

from functools import lru_cache

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from taskvec.stats import exact, stream
from taskvec.theories.claim import Claim, Evidence, passes
from taskvec.toys.categorical import data
from taskvec.toys.categorical.descent import descend, kernel_matrix
from taskvec.toys.categorical.runs import CategoricalConfig
from taskvec.toys.toy import Trained

_BATCHES, _BATCH, _CONTEXT, _D, _E, _CLASSES = 100, 80, 20, 4, 5, 25


@lru_cache(maxsize=4)
def gradient_z(
    seed: int, *, stretch: tuple[float, ...] = (1, 1, 1, 1), one_W: bool = False
) -> tuple[float, float]:
    """The rms z of the key-query matrices, and that of the value matrices."""
    rng, count = stream(seed, "stationarity"), _BATCHES * _BATCH
    embeddings = rng.standard_normal((_CLASSES, _E) if one_W else (count, _CLASSES, _E))
    episodes = data.bumps(embeddings, count, _CONTEXT, _D, rng)
    W = torch.from_numpy(embeddings).float()
    context, query = (episodes.x * torch.tensor(stretch)).split([_CONTEXT, 1], dim=1)

    def loss(G: Float[Tensor, "2 *batch d d"], steps: Float[Tensor, "2 *batch e e"]) -> Tensor:
        on_context = [kernel_matrix("softmax", context @ G[0], context, 1)]
        on_query = [kernel_matrix("softmax", query @ metric, context, 1) for metric in G]
        f = descend(on_context, on_query, steps.unbind(), episodes.labels, W)
        return episodes.nll(f @ W.mT).mean()

    def matrices(logs: Tensor) -> list[Tensor]:
        return [
            row.exp()[:, None, None] * torch.eye(n) for row, n in zip(logs, (_D, _E), strict=True)
        ]

    def closure() -> Tensor:
        optimizer.zero_grad()
        (value := loss(*matrices(logs))).backward()
        return value

    with torch.enable_grad():
        logs = torch.zeros(2, 2, requires_grad=True)
        optimizer = torch.optim.LBFGS(
            [logs], max_iter=40, tolerance_grad=1e-4, line_search_fn="strong_wolfe"
        )
        optimizer.step(closure)
        # A copy of each matrix for each prompt gives every prompt's gradient in one pass.
        free = [M.detach()[:, None].repeat(1, count, 1, 1).requires_grad_() for M in matrices(logs)]
        slopes = torch.autograd.grad(loss(*free), free)
    batches = (slope.unflatten(1, (_BATCHES, _BATCH)).sum(2) for slope in slopes)
    key_query, value = (b.mean(1) / b.std(1) * np.sqrt(_BATCHES) for b in batches)
    return key_query.square().mean().sqrt().item(), value.square().mean().sqrt().item()


def _controls(seed: int) -> tuple[float, float]:
    return gradient_z(seed, stretch=(2, 2, 0.5, 0.5))[0], gradient_z(seed, one_W=True)[1]


def _stationary(toy: Trained[CategoricalConfig]) -> Evidence:
    key_query, value = gradient_z(toy.config.seed)
    worst, note = max(key_query, value), f"Key-query: {key_query:.2f}; value: {value:.2f}."
    return Evidence(
        passes(worst < 1.6), exact(worst), exact(min(_controls(toy.config.seed))), note=note
    )


STATIONARY = Claim(
    "descent-is-stationary",
    "categorical",
    sentence="With symmetric inputs and embeddings, the descent weights are a stationary point.",
    measures="rms z of the gradient: the larger of the key-query and the value matrices'",
    control="the smaller z of the two broken symmetries",
    rule="below 1.6",
    check=_stationary,
)


def _needs_symmetry(toy: Trained[CategoricalConfig]) -> Evidence:
    stretched, fixed = _controls(toy.config.seed)
    return Evidence(
        passes(stretched > 4 and fixed > 2),
        exact(stretched),
        exact(gradient_z(toy.config.seed)[0]),
        note=f"With one W for all prompts, the value matrices have z = {fixed:.2f}.",
    )


NEEDS_SYMMETRY = Claim(
    "stationarity-needs-symmetry",
    "categorical",
    sentence="Stretch the inputs, or fix the embeddings, and the weights are no longer stationary.",
    measures="rms z of the key-query matrices, with x scaled by (2, 2, ½, ½)",
    control="unscaled x",
    rule="above 4, and above 2 for the value matrices with one fixed W",
    check=_needs_symmetry,
)
