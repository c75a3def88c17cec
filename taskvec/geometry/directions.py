"""Directions of binary concepts, from counterfactual pairs such as (king, queen).

The geometry here is Euclidean. For the causal inner product, pass `metric.whiten(rows)`.
"""

import torch
from jaxtyping import Float
from torch import Tensor

from taskvec.errors import TaskvecError
from taskvec.geometry.inputs import Array, checked, require_same_width


def unit(vectors: Float[Array, "... d"]) -> Float[Tensor, "... d"]:
    """Each vector scaled to length 1. A zero vector stays zero, so its cosines are 0."""
    return torch.nn.functional.normalize(checked(vectors), dim=-1, eps=1e-300)


def cosine(a: Float[Array, "... d"], b: Float[Array, "... d"]) -> Float[Tensor, "..."]:
    """The cosine of corresponding vectors. Leading axes broadcast."""
    first, second = unit(a), unit(b)
    require_same_width(first, second)
    return (first * second).sum(-1)


def cosines(a: Float[Array, "n d"], b: Float[Array, "m d"] | None = None) -> Float[Tensor, "n m"]:
    """The cosine of every row of `a` with every row of `b` (by default, of `a`)."""
    first = unit(checked(a, "n d"))
    second = first if b is None else unit(checked(b, "m d"))
    require_same_width(first, second)
    return first @ second.T


def concept_direction(pairs: Float[Array, "pair 2 d"]) -> Float[Tensor, "d"]:
    """The unit mean of second − first over the pairs."""
    return unit(_differences(pairs, at_least=1).mean(0))


def leave_one_out(pairs: Float[Array, "pair 2 d"]) -> Float[Tensor, "pair"]:
    """Each pair's cosine with the direction of all the other pairs: 0 on average if there is none.

    A word that occurs in several pairs inflates it.
    """
    differences = _differences(pairs, at_least=2)
    return cosine(differences, differences.sum(0) - differences)


def split_half_cosine(samples: Float[Array, "sample ... d"]) -> Float[Tensor, "..."]:
    """The cosine between the means of the even and the odd samples.

    Noise is orthogonal to everything, so a small cosine means little unless this one is large.
    """
    values = checked(samples, "sample ... d", at_least=2)
    return cosine(values[0::2].mean(0), values[1::2].mean(0))


def _differences(pairs: Float[Array, "pair 2 d"], at_least: int) -> Float[Tensor, "pair d"]:
    values = checked(pairs, "pair 2 d", at_least=at_least)
    if values.shape[1] != 2:
        raise TaskvecError(f"Expected a tensor of shape [pair 2 d], not {list(values.shape)}.")
    return values[:, 1] - values[:, 0]
