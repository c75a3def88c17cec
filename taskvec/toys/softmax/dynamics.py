"""Gradient descent on the lookup layer, reduced to its bilinear weights.

For query k with scores z and feature counts c, attention is a_n ∝ c_n exp(z_n). With r = a − e_k,
averaging over w gives the loss ½‖r‖² and the gradient a_n (r_n − a·r). Putting the frequencies
in place of the counts gives the limit of long contexts, which is deterministic.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float
from numpy import ndarray


def attention(scores: Float[ndarray, "... key"], counts: Float[ndarray, "... key"]) -> ndarray:
    weights = counts * np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def loss(attended: Float[ndarray, "... query key"]) -> Float[ndarray, "... query"]:
    """Row k of `attended` belongs to query k, here and in `gradient`."""
    return np.square(attended - np.eye(*attended.shape[-2:])).sum(-1) / 2


def gradient(attended: Float[ndarray, "... query key"]) -> Float[ndarray, "... query key"]:
    pull = attended * (attended - np.eye(*attended.shape[-2:]))
    return pull - attended * pull.sum(-1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Trajectory:
    """The bilinear weights through training. `time` is the step times the learning rate.

    Attention and loss are averaged over the contexts whose feature counts are `counts`.
    """

    time: Float[ndarray, " time"]
    scores: Float[ndarray, "time query key"]
    counts: Float[ndarray, "context key"]

    @cached_property
    def _means(self) -> tuple[ndarray, ndarray]:
        # Sums over keys as products with the counts: no context × query × key array is made.
        weights = np.exp(self.scores - self.scores.max(-1, keepdims=True))
        total = weights @ self.counts.T
        own = np.diagonal(weights, axis1=1, axis2=2)[..., None] * self.counts.T[: total.shape[1]]
        squares = weights**2 @ self.counts.T**2
        return (own / total).mean(-1), (squares / total**2 - 2 * own / total + 1).mean(-1) / 2

    @property
    def on_target(self) -> Float[ndarray, "time query"]:
        """The attention that each query pays to its own feature."""
        return self._means[0]

    @property
    def loss(self) -> Float[ndarray, "time query"]:
        return self._means[1]

    def first(self, reached: ndarray) -> float | None:
        """The first time at which `reached` is true, if there is one."""
        return float(self.time[reached.argmax()]) if reached.any() else None


def limit_form(frequencies: Float[ndarray, " key"], steps: int, rate: float = 1.0) -> Trajectory:
    """Descent from Q = 0 on infinite contexts, for queries 0 and 1.

    Queries evolve independently, and every feature after the first is like feature 1.
    """
    scores = np.zeros((steps + 1, 2, len(frequencies)))
    for step in range(steps):
        slope = gradient(attention(scores[step], frequencies))
        scores[step + 1] = scores[step] - rate * frequencies[:2, None] * slope
    return Trajectory(rate * np.arange(steps + 1.0), scores, frequencies[None])


def time_to_attend(share: float, n_features: int) -> float:
    """When balanced gradient flow brings the attention on the query's feature to `share`."""

    def antiderivative(a: float) -> float:
        return -1 / a + 3 * np.log(a / (1 - a)) + 2 / (1 - a) + 1 / (2 * (1 - a) ** 2)

    gain = antiderivative(share) - antiderivative(1 / n_features)
    return (n_features - 1) ** 2 / n_features * gain


def suppression(trajectory: Trajectory) -> Float[ndarray, " time"]:
    """R = −ΔB_k0 / ΔA_k for the rare queries: how fast they turn away from the dominant key,
    against how fast they turn towards their own. It comes from the expected gradient at each
    recorded Q, which is free of the batches' noise."""
    rare = np.arange(1, trajectory.scores.shape[1])
    ratios = []
    for scores in np.array_split(trajectory.scores, len(trajectory.counts) // 8 + 1):
        slopes = gradient(attention(scores[:, None], trajectory.counts[:, None])).mean(1)
        ratios.append(-slopes[:, rare, 0].mean(1) / slopes[:, rare, rare].mean(1))
    return np.concatenate(ratios)


def balanced_phase_end(trajectory: Trajectory) -> float | None:
    """Phase I ends when half the attention is on the query's feature. Phase II does not end."""
    return trajectory.first(trajectory.on_target.mean(1) >= 1 / 2)


def rare_phase_ends(trajectory: Trajectory) -> dict[str, float | None]:
    """Where R falls below 1, where it falls below ½, and where attention reaches ½."""
    ratio = suppression(trajectory)
    return {
        "I": trajectory.first(ratio < 1),
        "II": trajectory.first(ratio < 1 / 2),
        "III": trajectory.first(trajectory.on_target[:, 1:].mean(1) >= 1 / 2),
    }
