"""Regression prompts whose empirical covariance has exactly a given spectrum."""

import numpy as np
import torch
from jaxtyping import Float
from numpy import ndarray
from torch import Tensor

from taskvec.errors import TaskvecError


def _orthonormal(gaussian: Float[ndarray, "batch n d"]) -> Float[ndarray, "batch n d"]:
    q, r = np.linalg.qr(gaussian)
    return q * np.sign(np.diagonal(r, axis1=1, axis2=2))[:, None]


def covariances(
    spectra: Float[ndarray, "batch d"], rng: np.random.Generator
) -> Float[Tensor, "batch d d"]:
    """Symmetric matrices with these eigenvalues and uniformly random eigenvectors."""
    axes = _orthonormal(rng.standard_normal((*spectra.shape, spectra.shape[1])))
    return torch.from_numpy((axes * spectra[:, None]) @ axes.mT)


def spanning(count: int, d: int, condition: float, rng: np.random.Generator) -> ndarray:
    """Spectra that hold both 1 and `condition`, with the other eigenvalues uniform between."""
    spectra = rng.uniform(1, condition, (count, d))
    spectra[:, :2] = 1, condition
    return spectra


def prompts(
    spectra: Float[ndarray, "batch d"], context: int, rng: np.random.Generator
) -> tuple[Float[Tensor, "batch pos d+1"], Float[Tensor, " batch"]]:
    """Tokens (x, w·x), then the query (x, 0), and the query's label; in float64.

    XᵀX / n has the given spectrum exactly: the bounds are about this matrix, and a Gaussian sample
    would stray outside them. X has mean zero, so that softmax attention, which centres its keys,
    meets the same spectrum. w and the query are standard normal.
    """
    count, d = spectra.shape
    if context <= d:
        raise TaskvecError(
            f"A context of {context} cannot span {d} dimensions. Use at least {d + 1}."
        )
    gaussian = rng.standard_normal((count, context, d))
    frame = _orthonormal(gaussian - gaussian.mean(1, keepdims=True))
    axes = _orthonormal(rng.standard_normal((count, d, d)))
    x = (frame * np.sqrt(context * spectra)[:, None]) @ axes
    x = np.concatenate([x, rng.standard_normal((count, 1, d))], axis=1)
    tokens = torch.from_numpy(np.concatenate([x, x @ rng.standard_normal((count, d, 1))], axis=2))
    labels = tokens[:, -1, -1].clone()
    tokens[:, -1, -1] = 0
    return tokens, labels
