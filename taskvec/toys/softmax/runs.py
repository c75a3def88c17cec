"""Two lookup layers on the trainer: one on balanced features, and one with a dominant feature."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator
from torch import Tensor

from taskvec.stats import stream
from taskvec.toys.config import Optimization, ToyConfig
from taskvec.toys.softmax.dynamics import Trajectory, limit_form
from taskvec.toys.softmax.model import Features, LookupLayer, frequencies
from taskvec.toys.toy import Fit, Trained

RUNS = ("balanced", "imbalanced")
EARLY_STEP = 10
_CONTEXTS = 500


class SoftmaxConfig(ToyConfig):
    """`dominant` is the frequency of feature 0 in the imbalanced run. A context shorter than
    8 / the least frequency often lacks the query's feature, which puts a floor under the loss."""

    toy: Literal["softmax"] = "softmax"
    n_features: int = Field(default=16, ge=3, le=64)
    context: int = Field(default=256, ge=2, le=4096)
    dominant: float = Field(default=0.5, lt=1)
    batch: int = Field(default=128, ge=1, le=4096)
    balanced: Optimization = Optimization(steps=800, lr=4)
    imbalanced: Optimization = Optimization(steps=1200, lr=4)

    @model_validator(mode="after")
    def _dominates(self) -> Self:
        if self.dominant <= 1 / self.n_features:
            raise ValueError(f"'dominant' must be above 1 / n_features = {1 / self.n_features:.3g}")
        return self

    def features(self, run: str) -> Features:
        shares = frequencies(self.n_features, self.dominant if run == "imbalanced" else None)
        return Features.random(shares, self.n_features, stream(self.seed, "features"))


def fits(config: SoftmaxConfig) -> dict[str, Fit]:
    return {run: _fit(config, run) for run in RUNS}


def _fit(config: SoftmaxConfig, run: str) -> Fit:
    features, model, plan = (
        config.features(run),
        LookupLayer(config.n_features),
        getattr(config, run),
    )

    def loss(step: int) -> Tensor:
        rng = stream(config.seed, run, step)
        tokens, labels = features.prompts(config.batch, config.context, rng)
        return (model(tokens)[:, -1, 0] - labels).square().mean() / 2

    return Fit(
        model,
        loss,
        plan,
        measure=lambda: {"bilinear": features.bilinear(model.Q)},
        measure_at={EARLY_STEP, *range(0, plan.steps, max(5, plan.steps // 400))},
    )


def sampled(trained: Trained[SoftmaxConfig], run: str) -> Trajectory:
    """The trained layer's bilinear weights, judged on a fixed sample of contexts."""
    config, history = trained.config, trained.history[run]
    plan = getattr(config, run)
    elapsed = np.cumsum([0.0, *map(plan.rate, range(plan.steps))])
    shares = config.features(run).frequencies
    counts = stream(config.seed, "counts", run).multinomial(config.context, shares, _CONTEXTS)
    return Trajectory(elapsed[history.steps], history["bilinear"], counts.astype(np.float64))


def reduced(config: SoftmaxConfig, run: str) -> Trajectory:
    """What the reduction predicts for that run, on infinite contexts."""
    plan = getattr(config, run)
    return limit_form(config.features(run).frequencies, plan.steps, plan.lr)
