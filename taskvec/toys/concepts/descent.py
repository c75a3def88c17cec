"""The concept model's loss with its gradient worked out by hand, for many replicas at once.

Only the query attends, so keys and values need never be formed: with A = W_Qᵀ W_K the scores are
(x A)·T_l, and the output is W_V applied to the mixed tokens. A step then takes seven products of
size prompts × d × d however long the prompts are, where the literal model takes 4 × length.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import embedding_bag

from taskvec.toys.concepts.prompts import Prompts

_CACHED_NUMBERS = 2**17  # replicas share a product while its operand fits the processor's cache


@dataclass(frozen=True, eq=False)
class Batch:
    """Every replica's prompts."""

    context: Float[Tensor, "replica prompt pos d"]
    query: Float[Tensor, "replica prompt d"]
    targets: Int[Tensor, "replica prompt"]

    @classmethod
    def of(cls, prompts: Sequence[Prompts]) -> Self:
        return cls(
            torch.stack([own.tokens[:, :-1] for own in prompts]),
            torch.stack([own.tokens[:, -1] for own in prompts]),
            torch.stack([own.targets for own in prompts]),
        )

    def __getitem__(self, replicas: slice) -> "Batch":
        return Batch(self.context[replicas], self.query[replicas], self.targets[replicas])

    def scores(
        self, probe: Float[Tensor, "replica prompt d"]
    ) -> Float[Tensor, "replica prompt pos"]:
        return (probe[..., None, :] @ self.context.mT)[..., 0, :]

    def mix(
        self, weights: Float[Tensor, "replica prompt pos"]
    ) -> Float[Tensor, "replica prompt d"]:
        """Σ_l weight_l T_l. This kernel is up to ten times faster than as many tiny products."""
        weights = weights.flatten(0, 1)
        rows = torch.arange(weights.numel()).view_as(weights)
        tokens = self.context.flatten(0, 2)
        return embedding_bag(rows, tokens, per_sample_weights=weights, mode="sum").view_as(
            self.query
        )


def retrieve(
    A: Float[Tensor, "replica d d"], W_V: Float[Tensor, "replica d d"], batch: Batch
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """n; then the pattern, the mixed tokens and the length of the output, for the gradient."""
    pattern = batch.scores(batch.query @ A).softmax(-1)
    mixed = batch.mix(pattern)
    output = mixed @ W_V.mT
    length = output.norm(dim=-1, keepdim=True)
    return output.div_(length), pattern, mixed, length


def summed_loss(
    A: Float[Tensor, "replica d d"],
    W_V: Float[Tensor, "replica d d"],
    dictionary: Float[Tensor, "replica row d"],
    batch: Batch,
) -> Float[Tensor, ""]:
    """The sum of the replicas' mean cross-entropies, which `backward` can be called on."""
    size = max(1, _CACHED_NUMBERS // batch.query[0].numel())
    groups = [slice(start, start + size) for start in range(0, len(A), size)]
    with torch.no_grad():
        parts = [_gradients(A[own], W_V[own], dictionary[own], batch[own]) for own in groups]
        loss, d_A, d_V = map(torch.cat, zip(*parts, strict=True))
    # Zero in value, this term hands autograd the gradients found above.
    carrier = (A * d_A).sum() + (W_V * d_V).sum()
    return loss.sum() + (carrier - carrier.detach())


def _gradients(A: Tensor, W_V: Tensor, U: Tensor, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
    n, pattern, mixed, length = retrieve(A, W_V, batch)
    targets = batch.targets[..., None]
    probabilities = ((n + batch.query) @ U.mT).softmax(-1)
    right = probabilities.gather(-1, targets).clamp_(min=torch.finfo(n.dtype).tiny)
    d_n = probabilities.scatter_(-1, targets, right - 1) @ U
    along = (d_n * n).sum(-1, keepdim=True)
    d_output = d_n.addcmul_(n, along, value=-1).div_(length * n.shape[1])
    # Scaling the output leaves n alone, so Σ_l π_l ∂π_l = 0 and softmax's second term drops out.
    d_scores = pattern * batch.scores(d_output @ W_V)
    return -right.log().mean((1, 2)), batch.query.mT @ batch.mix(d_scores), d_output.mT @ mixed
