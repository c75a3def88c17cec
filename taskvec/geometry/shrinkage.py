"""Ledoit and Wolf's (2004) covariance, from whichever of XᵀX and XXᵀ is smaller."""

import torch
from jaxtyping import Float
from torch import Tensor


def ledoit_wolf(centred: Float[Tensor, "n d"], gram: Float[Tensor, "m m"]) -> tuple[float, float]:
    """The weights (w, r) of the shrunk covariance w·XᵀX + r·I. `gram` is XᵀX or XXᵀ."""
    n, d = centred.shape
    variance = float(gram.trace()) / (n * d)
    squared_norm = float(gram.square().sum()) / n**2
    distance = squared_norm - d * variance**2
    noise = (float(centred.square().sum(1).square().sum()) / n - squared_norm) / n
    shrinkage = min(max(noise / distance, 0.0), 1.0) if distance > 0 else 1.0
    return (1 - shrinkage) / n, shrinkage * variance


def solve_shrunk(centred: Float[Tensor, "n d"], target: Float[Tensor, "d"]) -> Float[Tensor, "d"]:
    """S⁻¹·target, up to a positive factor, for the shrunk covariance S of the rows."""
    n, d = centred.shape
    gram = centred @ centred.T if n < d else centred.T @ centred
    weight, ridge = ledoit_wolf(centred, gram)
    # Two rows get no shrinkage and equal rows have no spread: the floor keeps both solvable.
    ridge = max(ridge, 1e-10 * weight * float(gram.trace())) or 1.0
    system = weight * gram + ridge * torch.eye(len(gram), dtype=gram.dtype)
    if n >= d:
        return torch.linalg.solve(system, target)
    # Woodbury's identity trades the d × d system for an n × n one.
    return target - weight * centred.T @ torch.linalg.solve(system, centred @ target)
