"""Categories as vectors, after Park, Choe, Jiang and Veitch (arXiv 2406.01506).

The origin matters here, so pass whitened rows: `metric.whiten(rows)`.
"""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from taskvec.geometry.directions import cosine, unit
from taskvec.geometry.inputs import Array, checked, require_same_width
from taskvec.geometry.shrinkage import solve_shrunk
from taskvec.geometry.subspaces import basis, share_in_span


def category_vector(members: Float[Array, "member d"]) -> Float[Tensor, "d"]:
    """ℓ = (μ·u) u, with u = unit(S⁻¹ μ), for the members' mean μ and Ledoit-Wolf covariance S.

    u is the direction along which the members lie far from the origin and close to each other.
    """
    rows = checked(members, "member d", at_least=2)
    mean = rows.mean(0)
    direction = unit(solve_shrunk(rows - mean, mean))
    return (mean @ direction) * direction


def category_projection(
    rows: Float[Array, "... d"], vector: Float[Array, "d"]
) -> Float[Tensor, "..."]:
    """g·ℓ / ‖ℓ‖²: near 1 for members and near 0 for the rest. Only held-out members test it."""
    points, category = checked(rows), checked(vector, "d")
    require_same_width(points, category)
    return points @ unit(category) / category.norm().clamp_min(1e-300)


def hierarchy_cosine(
    parent: Float[Array, "... d"],
    child: Float[Array, "... d"],
    parent_again: Float[Array, "... d"] | None = None,
) -> Float[Tensor, "..."]:
    """cos(ℓ_parent, ℓ_child − ℓ_parent), which the theory says is 0.

    A child fitted on some of the parent's own words gives about 0 even for random rows. Fitted on
    other words it is pulled below 0, because the parent's error is on both sides. To be free of
    both, give `parent_again` (subtracted from the child), with all three fitted on disjoint words.
    """
    step_to, step_from = checked(child), checked(parent if parent_again is None else parent_again)
    require_same_width(step_to, step_from)
    return cosine(parent, step_to - step_from)


@dataclass(frozen=True)
class Simplex:
    """The figure whose vertices are k sibling categories.

    The theory says that `dimension` is k − 1 and that `parent_share`, the part of the parent's
    squared length that lies along the figure, is 0 (by chance it is about dimension / d).
    `thickness` is its narrowest extent over its widest: 1 if regular, 0 if flat.
    """

    dimension: int
    thickness: float
    parent_share: float


def simplex(siblings: Float[Array, "sibling d"], parent: Float[Array, "d"]) -> Simplex:
    """Measure the figure that sibling categories' vectors span, against their parent's."""
    vertices = checked(siblings, "sibling d", at_least=2)
    spokes = vertices - vertices.mean(0)
    edges = vertices[1:] - vertices[0]
    extents, dimension = torch.linalg.svdvals(spokes), basis(edges).shape[1]
    thickness = float(extents[dimension - 1] / extents[0]) if dimension == len(edges) else 0.0
    return Simplex(dimension, thickness, float(share_in_span(checked(parent, "d"), edges)))
