"""Prompts made of K orthonormal features, and the layer that is trained on them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import NDArray
from torch import Tensor, nn
from transformer_lens import HookedRootModule

from taskvec.toys.attention import AttentionBlock, Head, Shape


def frequencies(n_features: int, dominant: float | None = None) -> NDArray[np.float64]:
    """Equal frequencies, or `dominant` for feature 0 and equal shares of the rest."""
    first = 1 / n_features if dominant is None else dominant
    return np.array([first] + [(1 - first) / (n_features - 1)] * (n_features - 1))


@dataclass(frozen=True, eq=False)
class Features:
    """Each input is row k of `basis` with probability `frequencies[k]`, and has label w·x."""

    basis: Float[Tensor, "feature d"]
    frequencies: NDArray[np.float64]

    @classmethod
    def random(cls, frequencies: NDArray[np.float64], d: int, rng: np.random.Generator) -> Self:
        basis = np.linalg.qr(rng.standard_normal((d, len(frequencies)))).Q.T
        return cls(torch.from_numpy(basis), frequencies)

    def prompts(
        self, count: int, context: int, rng: np.random.Generator, dtype: torch.dtype = torch.float32
    ) -> tuple[Float[Tensor, "batch pos d+1"], Float[Tensor, " batch"]]:
        """Tokens (x, y), with y = 0 at the query, and the query's label. Each prompt has its w."""
        n_features, d = self.basis.shape
        which = torch.from_numpy(rng.choice(n_features, (count, context + 1), p=self.frequencies))
        labels = (torch.from_numpy(rng.standard_normal((count, d))) @ self.basis.T).gather(1, which)
        tokens = nn.functional.embedding(which, nn.functional.pad(self.basis.to(dtype), (0, 1)))
        tokens[:, :-1, -1] = labels[:, :-1]
        return tokens, labels[:, -1].to(dtype)

    def bilinear(self, Q: Float[Tensor, "d d"]) -> NDArray[np.float64]:
        """Entry (k, n) is the score of key n for query k: A_k on the diagonal, B_kn off it."""
        return (self.basis @ Q.detach().double().T @ self.basis.T).numpy()


class LookupLayer(HookedRootModule):
    """ŷ = Σ_i softmax_i(x_iᵀ Q x_q) y_i over the context. Q starts at 0 and is the only weight."""

    def __init__(self, d: int) -> None:
        super().__init__()
        self.cfg = Shape(n_layers=1, d_model=d + 1)
        self.Q = nn.Parameter(torch.zeros(d, d))
        self.blocks = nn.ModuleList([AttentionBlock()])
        self.setup()

    def forward(self, tokens: Float[Tensor, "batch pos d+1"]) -> Float[Tensor, "batch 1 1"]:
        x, y = torch.eye(self.cfg.d_model).to(self.Q).split([len(self.Q), 1], dim=1)
        head = Head(W_Q=x @ self.Q.T, W_K=x, W_V=y, W_O=y.T)
        return self.blocks[0](tokens, [head], query_only=True)[..., -1:]
