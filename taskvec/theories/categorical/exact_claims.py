"""Identities of the construction, in float64, through the hooked forward pass."""

from typing import Literal

import torch
from torch import Tensor

from taskvec.stats import exact, stream
from taskvec.theories.claim import Claim, Evidence, passes
from taskvec.toys.categorical import data
from taskvec.toys.categorical.data import Episodes
from taskvec.toys.categorical.descent import KERNELS, DescentKernel, kernel_matrix
from taskvec.toys.categorical.model import DescentTransformer
from taskvec.toys.categorical.runs import CategoricalConfig
from taskvec.toys.toy import Trained

Toy = Trained[CategoricalConfig]

_BLOCKS, _CONTEXT, _STEP, _SCALE = 6, 20, 0.5, 0.5


def _bumps(toy: Toy) -> tuple[Episodes, Tensor]:
    W, rng = toy.config.W("bumps"), stream(toy.config.seed, "exact")
    return data.bumps(W, 16, _CONTEXT, 10, rng).to(torch.float64), torch.from_numpy(W)


def _model(
    episodes: Episodes,
    W: Tensor,
    kernel: DescentKernel,
    scale: float = _SCALE,
    erase_by: Literal["position", "input"] = "position",
) -> DescentTransformer:
    d = episodes.x.shape[-1]
    model = DescentTransformer(d, W, _BLOCKS, kernel, step=_STEP, scale=scale, erase_by=erase_by)
    return model.requires_grad_(False)


def _blocks_are_steps(toy: Toy) -> Evidence:
    (episodes, W), errors, nulls = _bumps(toy), [], []
    for kernel in KERNELS:
        model = _model(episodes, W, kernel)
        found = model(episodes.tokens())[:, -1:]
        errors.append((found - model.logits(episodes)).abs().max().item())
        nulls.append((found - model.logits(episodes, cross_attention=False)).abs().max().item())
    return Evidence(passes(max(errors) < 1e-12), exact(max(errors)), exact(min(nulls)))


BLOCKS_ARE_STEPS = Claim(
    "blocks-are-descent-steps",
    "categorical",
    sentence="Interleaved self- and cross-attention is multi-step functional gradient descent.",
    measures="largest difference in the query's logits after 6 blocks, over the three kernels",
    control="descent that never updates the expected embedding",
    rule="below 1e-12",
    check=_blocks_are_steps,
)


def _erasing(toy: Toy) -> Evidence:
    def error(episodes: Episodes, W: Tensor, scale: float) -> float:
        model = _model(episodes, W, "softmax", scale, erase_by="input")
        expected = model.logits(episodes)
        return ((model(episodes.tokens())[:, -1:] - expected).norm() / expected.norm()).item()

    raw, W = _bumps(toy)
    unit = Episodes(torch.nn.functional.normalize(raw.x, dim=-1), raw.labels, raw.truth)
    plane = data.quadrants(W.numpy(), 16, _CONTEXT, stream(toy.config.seed, "exact"))
    equal, unequal = error(unit, W, _SCALE), error(raw, W, _SCALE)
    quadrants = error(plane.to(torch.float64), W, 5)
    return Evidence(
        passes(equal < 1e-12 and min(unequal, quadrants) > 0.01),
        exact(equal),
        exact(unequal),
        note=f"On quadrants the error is {quadrants:.2g}.",
    )


ERASING = Claim(
    "erasing-needs-equal-norms",
    "categorical",
    sentence="A token can find itself by x·x only if all inputs have the same norm.",
    measures="relative error of the logits when the erasing head scores x·x, on unit-length bumps",
    control="the same inputs at their own lengths",
    rule="below 1e-12, and above 0.01 for the null and for quadrants",
    check=_erasing,
)


def _parametric_descent(features: Tensor, labels: Tensor, W: Tensor) -> Tensor:
    """Autograd's descent on f = ψ A for the context's mean cross-entropy: the query's logits."""
    A = features.new_zeros(len(features), features.shape[-1], W.shape[1])
    for _ in range(_BLOCKS):
        with torch.enable_grad():
            logits = features[:, :-1] @ A.requires_grad_() @ W.T
            loss = torch.nn.functional.cross_entropy(logits.mT, labels) * len(features)
            A = (A - _STEP * torch.autograd.grad(loss, A)[0]).detach()
    return features[:, -1:] @ A @ W.T


def _true_gradient(toy: Toy) -> Evidence:
    episodes, W = _bumps(toy)
    gram = kernel_matrix("rbf", episodes.x, episodes.x, _SCALE) * (_CONTEXT + 1)

    def error(kernel: DescentKernel, features: Tensor) -> float:
        found = _model(episodes, W, kernel)(episodes.tokens())[:, -1:]
        return (found - _parametric_descent(features, episodes.labels, W)).abs().max().item()

    worst = max(error("linear", episodes.x), error("rbf", torch.linalg.cholesky(gram)))
    return Evidence(passes(worst < 1e-12), exact(worst), exact(error("softmax", episodes.x)))


TRUE_GRADIENT = Claim(
    "the-step-is-a-gradient",
    "categorical",
    sentence="With the linear or the RBF kernel, a block is a true gradient step.",
    measures="largest difference from autograd's descent in the kernel's feature space",
    control="the softmax kernel, against descent in the inputs' space",
    rule="below 1e-12",
    check=_true_gradient,
)
