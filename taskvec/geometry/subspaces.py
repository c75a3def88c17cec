"""How far vectors, and whole subspaces, lie inside the span of others."""

import torch
from jaxtyping import Float
from scipy.linalg import orth
from torch import Tensor

from taskvec.geometry.directions import unit
from taskvec.geometry.inputs import Array, checked, require_same_width

# Models hold float32 at best, so anything thinner than this is rounding, and not a dimension.
RANK_TOLERANCE = 1e-6


def basis(spanning: Float[Array, "n d"]) -> Float[Tensor, "d rank"]:
    """Orthonormal columns with the same span as the rows."""
    columns = orth(checked(spanning, "n d").T.numpy(), rcond=RANK_TOLERANCE)
    return torch.from_numpy(columns.copy())


def share_in_span(
    vectors: Float[Array, "... d"], spanning: Float[Array, "n d"]
) -> Float[Tensor, "..."]:
    """The share of each vector's squared length in the rows' span: rank / d by chance."""
    directions, axes = unit(vectors), basis(spanning)
    require_same_width(directions, axes.T)
    return (directions @ axes).square().sum(-1)


def subspace_overlap(a: Float[Array, "n d"], b: Float[Array, "m d"]) -> float:
    """The mean squared cosine of the principal angles between two sets of rows' spans.

    It is 1 if one span holds the other, 0 if they are orthogonal, and the larger rank over d for
    isotropic random rows.
    """
    first, second = basis(a), basis(b)
    require_same_width(first.T, second.T)
    return float((first.T @ second).square().sum()) / max(1, min(first.shape[1], second.shape[1]))
