"""Four ways to set attention weights so that they solve regressions with spectra in [1, κ].

Each leaves the error wᵀ r(S) x_q for a polynomial r with r(0) = 1. The rates are the paper's;
the weights are a reconstruction.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from numpy import ndarray
from torch import Tensor

from taskvec.toys.depth.model import Regressor, Restricted, Unrestricted


@dataclass(frozen=True)
class Construction:
    """`build(d, context, κ, depth)` is the model, and `residual(s, κ, depth)` its r(s)."""

    build: Callable[[int, int, float, int], Regressor]
    residual: Callable[[ndarray, float, int], ndarray]

    def worst(self, condition: float, depth: int) -> float:
        """The largest |r| on a grid over [1, κ] that is densest at the ends, as r's ripples are."""
        grid = 1 + (condition - 1) * (1 - np.cos(np.linspace(0, np.pi, 2001))) / 2
        return float(np.abs(self.residual(grid, condition, depth)).max())

    def least_depth(self, condition: float, tolerance: float) -> int:
        high = 1
        while self.worst(condition, high) > tolerance:
            high *= 2
        low = high // 2
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (
                (middle, high) if self.worst(condition, middle) > tolerance else (low, middle)
            )
        return high


def scalar_steps(steps: Float[ndarray, " layer"], d: int, depth: int | None = None) -> Restricted:
    """Gradient descent with these step sizes, as restricted linear attention."""
    return Restricted(torch.from_numpy(steps[:, None, None] * np.eye(d)), depth=depth)


def chebyshev_roots(condition: float, depth: int) -> Float[ndarray, " layer"]:
    """The roots on [1, κ] in Leja order, which keeps the partial products, and so the rounding
    errors, small: each root is the farthest, by product of distances, from those before it."""
    angles = (2 * np.arange(depth) + 1) * np.pi / (2 * depth)
    roots = (condition + 1) / 2 + (condition - 1) / 2 * np.cos(angles)
    order, distance = [0], np.zeros(depth)
    with np.errstate(divide="ignore"):
        while len(order) < depth:
            distance += np.log(np.abs(roots - roots[order[-1]]))
            order.append(int(distance.argmax()))
    return roots[order]


class NewtonSchulz(Unrestricted):
    """Iterates H ← 2H − HSH from H = cI, on tokens with slots (x, h = Hx, e, y).

    d extra tokens, put first, hold the unit vectors in e, so that a head can read h back and
    double it.
    """

    def embed(self, tokens: Float[Tensor, "batch pos d+1"]) -> Float[Tensor, "batch slot width"]:
        x, y = tokens[..., :-1], tokens[..., -1:]
        d = x.shape[-1]
        units = torch.eye(self.cfg.d_model).to(tokens)[2 * d : 3 * d].expand(len(tokens), -1, -1)
        return torch.cat([units, torch.cat([x, x, torch.zeros_like(x), y], dim=-1)], dim=1)


def _newton_schulz(d: int, context: int, condition: float, depth: int) -> Regressor:
    x, h, e, y = torch.eye(3 * d + 1, dtype=torch.float64).split([d, d, d, 1], dim=1)
    # The layer averages over the unit tokens too, and slot h holds Hx / c.
    n_keys, c = context + d, 2 / (1 + condition)
    P = torch.stack([(h @ h.T + y @ y.T) * n_keys / context, -n_keys * h @ e.T])
    Q = torch.stack([c * x @ h.T, e @ h.T])
    return NewtonSchulz(P[None], Q[None], depth=depth)


def narrow_steps(condition: float, depth: int) -> Float[ndarray, " layer"]:
    """Each layer maps eigenvalues s to s(1 − ηs)², with the η that narrows their range most."""
    steps, low, high = [], 1.0, condition
    for _ in range(depth - 1):
        steps.append(step := 1 / (low + high + np.sqrt(low * high)))
        low, high = low * (1 - step * low) ** 2, 4 / (27 * step)
    return np.array([*steps, 2 / (low + high)])


def _narrow(d: int, context: int, condition: float, depth: int) -> Regressor:
    eye = torch.eye(d + 1, dtype=torch.float64)
    Q = torch.from_numpy(narrow_steps(condition, depth))[:, None, None, None] * (
        eye[:d].T @ eye[:d]
    )
    return Unrestricted(eye.expand_as(Q), Q)


def _narrow_residual(s: ndarray, condition: float, depth: int) -> ndarray:
    residual = np.ones_like(s)
    for step in narrow_steps(condition, depth):
        residual, s = residual * (1 - step * s), s * (1 - step * s) ** 2
    return residual


def _descent_residual(s: ndarray, condition: float, steps: float) -> ndarray:
    return (1 - 2 * s / (1 + condition)) ** steps


CONSTRUCTIONS = {
    "looped descent": Construction(
        lambda d, context, kappa, depth: scalar_steps(np.array([2 / (1 + kappa)]), d, depth),
        _descent_residual,
    ),
    "Chebyshev": Construction(
        lambda d, context, kappa, depth: scalar_steps(1 / chebyshev_roots(kappa, depth), d),
        lambda s, kappa, depth: (1 - s[..., None] / chebyshev_roots(kappa, depth)).prod(-1),
    ),
    "looped Newton–Schulz": Construction(
        _newton_schulz, lambda s, kappa, depth: _descent_residual(s, kappa, 2.0**depth - 1)
    ),
    "narrow": Construction(_narrow, _narrow_residual),
}


def degree(depth: int, *, restricted: bool) -> int:
    """The degree in γ² of a linear model's prediction when the context is scaled by γ."""
    return depth if restricted else (3**depth - 1) // 2


def error_bound(degree: int, condition: float) -> float:
    """1 / T_D((κ+1)/(κ−1)): no r of degree D with r(0) = 1 is smaller all over [1, κ]."""
    return float(1 / np.cosh(degree * np.arccosh((condition + 1) / (condition - 1))))


def depth_bound(condition: float, tolerance: float, *, restricted: bool) -> int:
    """The least depth at which `error_bound` allows the tolerance."""
    depth = 1
    while error_bound(degree(depth, restricted=restricted), condition) > tolerance:
        depth += 1
    return depth
