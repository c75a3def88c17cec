"""The causal inner product of Park, Choe and Veitch (arXiv 2311.03658): ⟨a, b⟩ = aᵀ C⁻¹ b.

C is the covariance of the unembedding's rows γ. Whitened rows g = C^(−1/2)(γ − mean γ) and whitened
states ℓ = C^(1/2) λ give the same softmax as γ and λ, and their Euclidean geometry is the same
however the model happened to parametrise its last layer.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from taskvec.errors import TaskvecError
from taskvec.geometry.directions import cosines
from taskvec.geometry.inputs import Array, checked, require_axes, require_same_width
from taskvec.geometry.shrinkage import ledoit_wolf

CHUNK_ENTRIES = 2**23
MAX_WIDTH = 20_000


@dataclass(frozen=True, eq=False)
class CausalMetric:
    """The mean and covariance of some rows, and the inner product that they define.

    Directions whose variance is no more than rounding error (`floor`, or float64's own) are left
    out instead of being blown up, so a singular covariance is safe. `rank` counts the rest.
    """

    mean: Float[Tensor, "d"] = field(repr=False)
    covariance: Float[Tensor, "d d"] = field(repr=False)
    floor: float = 0.0

    @classmethod
    def fit(cls, rows: Float[Array, "n d"]) -> Self:
        """The metric of an unembedding (`model.W_U.T`), read in chunks and never copied whole."""
        matrix = torch.as_tensor(rows).detach()
        require_axes(matrix, "n d", at_least=2)
        n, d = matrix.shape
        if d > MAX_WIDTH:
            raise TaskvecError(
                f"Rows of width {d} are past the limit of {MAX_WIDTH}. If this is an unembedding, "
                "pass one row for each token (W_U.T, not W_U)."
            )
        chunks = matrix.split(max(1, CHUNK_ENTRIES // d))
        # Sums are taken about a provisional mean, so that a large true mean costs no precision.
        origin = checked(chunks[0], "n d").mean(0)
        total, scatter = torch.zeros_like(origin), np.zeros((d, d))
        for chunk in chunks:
            shifted = (checked(chunk, "n d") - origin).numpy()
            total += torch.from_numpy(shifted.sum(0))
            scatter += shifted.T @ shifted  # NumPy sees the symmetry, and does half the work.
        offset = total / n
        covariance = torch.from_numpy(scatter).div_(n).addr_(offset, offset, alpha=-1)
        mean = origin + offset
        resolution = torch.finfo(matrix.dtype).eps if matrix.is_floating_point() else 0.0
        mean_square = float(covariance.diagonal().mean() + mean.square().mean())
        return cls(mean, covariance, resolution**2 * mean_square)

    @classmethod
    def fit_shrunk(cls, rows: Float[Array, "n d"]) -> Self:
        """The metric of a sample, such as a layer's states, with Ledoit-Wolf shrinkage.

        Without shrinkage, whitening makes any n ≤ d rows a regular simplex, whatever they are.
        """
        sample = checked(rows, "n d", at_least=3)
        mean = sample.mean(0)
        centred = sample - mean
        scatter = centred.T @ centred
        weight, ridge = ledoit_wolf(centred, scatter)
        return cls(mean, weight * scatter + ridge * torch.eye(len(mean), dtype=mean.dtype))

    @property
    def rank(self) -> int:
        return len(self._spectrum[0])

    def whiten(self, rows: Float[Array, "... d"]) -> Float[Tensor, "... d"]:
        """g = C^(−1/2)(γ − mean γ), for rows of the kind that the metric was fitted on."""
        return self._power(self._own(rows) - self.mean, -0.5)

    def whiten_states(self, states: Float[Array, "... d"]) -> Float[Tensor, "... d"]:
        """ℓ = C^(1/2) λ, for the states that are multiplied with those rows to give logits."""
        return self._power(self._own(states), 0.5)

    def to_state(self, whitened: Float[Array, "... d"]) -> Float[Tensor, "... d"]:
        """λ = C^(−1/2) ℓ: the change of state that moves along a whitened direction."""
        return self._power(self._own(whitened), -0.5)

    def inner(self, a: Float[Array, "... d"], b: Float[Array, "... d"]) -> Float[Tensor, "..."]:
        """aᵀ C⁻¹ b, for directions such as differences of rows. Leading axes broadcast."""
        return (self._power(self._own(a), -1.0) * self._own(b)).sum(-1)

    def cosines(self, directions: Float[Array, "n d"]) -> Float[Tensor, "n n"]:
        """The cosine of every direction with every other, under this inner product."""
        return cosines(self._power(self._own(directions), -0.5))

    @cached_property
    def _spectrum(self) -> tuple[Float[Tensor, "rank"], Float[Tensor, "d rank"]]:
        variances, axes = torch.linalg.eigh(self.covariance)
        rounding = len(variances) * torch.finfo(torch.float64).eps * float(variances[-1])
        dropped = int((variances <= max(self.floor, rounding)).sum())
        if dropped == len(variances):
            raise TaskvecError("The rows are all the same, so they define no inner product.")
        return variances[dropped:], axes[:, dropped:]

    def _own(self, vectors: Float[Array, "... d"]) -> Float[Tensor, "... d"]:
        tensor = checked(vectors)
        require_same_width(tensor, self.mean)
        return tensor

    def _power(self, vectors: Float[Tensor, "... d"], exponent: float) -> Float[Tensor, "... d"]:
        variances, axes = self._spectrum
        return (vectors @ axes * variances**exponent) @ axes.T
