"""Functional gradient descent on the cross-entropy of the context, as an algorithm.

From f = 0, each step is f_j ← f_j + α Σ_i K_ji (w_{y_i} − m_i), where m_i is the embedding
expected under softmax(W f_i). The hooked model computes exactly this. Training uses this form,
which skips the copying between slots and takes any number of queries.
"""

from collections.abc import Sequence
from typing import Literal

import torch
from jaxtyping import Float, Int
from torch import Tensor

DescentKernel = Literal["linear", "rbf", "softmax"]
KERNELS: tuple[DescentKernel, ...] = ("linear", "rbf", "softmax")


def kernel_matrix(
    kernel: DescentKernel,
    queries: Float[Tensor, "batch query d"],
    keys: Float[Tensor, "batch key d"],
    scale: Tensor | float,
) -> Float[Tensor, "batch query key"]:
    """x·x' / N, exp(−g‖x − x'‖²) / N, or softmax(g x·x') over the keys; g is `scale`."""
    products = queries @ keys.mT
    if kernel == "linear":
        return products / keys.shape[1]
    if kernel == "softmax":
        return (scale * products).softmax(-1)
    norms = queries.square().sum(-1)[:, :, None] + keys.square().sum(-1)[:, None]
    return (scale * (2 * products - norms)).exp() / keys.shape[1]


def descend(
    on_context: Sequence[Float[Tensor, "batch context context"]],
    on_queries: Sequence[Float[Tensor, "batch query context"]],
    steps: Sequence[Float[Tensor, "*batch e e"]],
    labels: Int[Tensor, "batch context"],
    W: Float[Tensor, "*batch class e"],
    *,
    cross_attention: bool = True,
) -> Float[Tensor, "batch query e"]:
    """f at the queries. Each step has its kernel and its step size, which is a matrix here.

    The last step needs no kernel on the context. Without `cross_attention`, m keeps its first
    value, the mean embedding.
    """
    observed = torch.eye(W.shape[-2]).to(W)[labels] @ W
    error = observed - W.mean(-2, keepdim=True)
    f_context = f_queries = W.new_zeros(())
    for index, step in enumerate(steps):
        update = error @ step
        f_queries = f_queries + on_queries[index] @ update
        if cross_attention and index < len(steps) - 1:
            f_context = f_context + on_context[index] @ update
            error = observed - (f_context @ W.mT).softmax(-1) @ W
    return f_queries
