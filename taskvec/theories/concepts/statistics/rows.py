"""Some words' unembedding rows, and the stand-ins for them that serve as controls."""

from dataclasses import dataclass
from typing import Self

import torch
from jaxtyping import Float, Int
from torch import Tensor

from taskvec import stats
from taskvec.geometry import CausalMetric
from taskvec.geometry.inputs import checked


@dataclass(frozen=True, eq=False)
class Rows:
    """Tables with one row a word. What also shows in `permuted` or `untrained` is no finding."""

    causal: Float[Tensor, "word d"]
    euclidean: Float[Tensor, "word d"]
    permuted: Float[Tensor, "word d"]
    untrained: Float[Tensor, "word d"]

    @classmethod
    def of(
        cls,
        unembedding: Float[Tensor, "vocab d"],
        metric: CausalMetric,
        tokens: Int[Tensor, "word"],
        seed: int,
    ) -> Self:
        random = stats.stream(seed, "control rows")
        others = torch.from_numpy(random.permutation(len(unembedding)))[tokens]
        rows = checked(unembedding[tokens])
        # Whitening a random initialisation leaves independent standard normal entries.
        untrained = torch.from_numpy(random.standard_normal(tuple(rows.shape)))
        return cls(
            metric.whiten(rows), rows - metric.mean, metric.whiten(unembedding[others]), untrained
        )

    @property
    def tables(self) -> dict[str, Float[Tensor, "word d"]]:
        return {
            "causal": self.causal,
            "Euclidean": self.euclidean,
            "permuted rows": self.permuted,
            "untrained": self.untrained,
        }
