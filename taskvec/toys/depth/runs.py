"""The trained regressors: linear and softmax, untied and looped, on three laws of covariance.

`spread` has eigenvalues uniform on [1, κ]. `two-scale` has S = sI with s in [1, 2] or, one time
in eight, s = κ, which leaves a gap to be fragile in. The softmax ladder has one model for each
depth and condition number, on spectra that span the whole range.
"""

from collections.abc import Callable, Iterator
from typing import Annotated, Literal, Self

import numpy as np
import torch
from numpy import ndarray
from pydantic import Field, model_validator
from torch import Tensor

from taskvec.stats import stream
from taskvec.toys.config import Optimization, ToyConfig
from taskvec.toys.depth import data
from taskvec.toys.depth.constructions import chebyshev_roots
from taskvec.toys.depth.model import Restricted, SoftmaxPair
from taskvec.toys.toy import Fit

Law = Callable[[int, np.random.Generator], ndarray]
TYINGS = ("untied", "looped")
Depth = Annotated[int, Field(ge=1, le=32)]
Condition = Annotated[float, Field(gt=2, le=1e4)]


class DepthConfig(ToyConfig):
    """`repeats` is the number of random starts behind each error bar. `sharpness` is the softmax
    heads' first score scale, in units of the smallest step: well below 1, they start out linear."""

    toy: Literal["depth"] = "depth"
    d: int = Field(default=5, ge=2, le=16)
    context: int = Field(default=20, le=256)
    depth: Depth = 8
    condition: Condition = 10
    repeats: int = Field(default=3, ge=2, le=50)
    batch: int = Field(default=64, ge=1, le=4096)
    linear: Optimization = Optimization(
        method="adam", steps=1000, lr=0.01, schedule="cosine", clip=1
    )
    linear_two_scale: Optimization = linear.model_copy(update={"steps": 400})
    softmax_batch: int = Field(default=32, ge=1, le=4096)
    softmax: Optimization = Optimization(
        method="adam", steps=100, lr=0.05, schedule="cosine", clip=1
    )
    sharpness: float = Field(default=0.1, ge=1e-3, le=100)
    ladder_depths: tuple[Depth, ...] = Field(default=(1, 2, 4, 8), min_length=1, max_length=16)
    ladder_conditions: tuple[Condition, ...] = Field(
        default=(4, 16, 64), min_length=2, max_length=16
    )

    @model_validator(mode="after")
    def _spans(self) -> Self:
        if self.context <= self.d:
            raise ValueError(f"'context' must be above d = {self.d}, to span every dimension")
        return self

    def spread(self, count: int, rng: np.random.Generator) -> ndarray:
        return rng.uniform(1, self.condition, (count, self.d))

    def two_scale(self, count: int, rng: np.random.Generator) -> ndarray:
        scale = np.where(rng.random(count) < 1 / 8, self.condition, rng.uniform(1, 2, count))
        return np.repeat(scale[:, None], self.d, axis=1)

    def spanning(self, condition: float) -> Law:
        return lambda count, rng: data.spanning(count, self.d, condition, rng)

    def names(self, family: str, tying: str) -> list[str]:
        return [f"{family}-{tying}-{repeat}" for repeat in range(self.repeats)]


def rung(condition: float, depth: int) -> str:
    return f"softmax-condition-{condition:g}-depth-{depth}"


def fits(config: DepthConfig) -> dict[str, Fit]:
    return dict(_fits(config))


def _fits(config: DepthConfig) -> Iterator[tuple[str, Fit]]:
    for tying, n_weights in zip(TYINGS, (config.depth, 1), strict=True):
        for name in config.names("spread", tying):
            yield name, _linear(config, name, n_weights, config.spread, config.linear)
        for name in config.names("two-scale", tying):
            yield name, _linear(config, name, n_weights, config.two_scale, config.linear_two_scale)
        for name in config.names("softmax", tying):
            steps = _small_steps(config, name, n_weights)
            yield name, _softmax(config, name, steps, config.depth, config.two_scale)
    for condition in config.ladder_conditions:
        for depth in config.ladder_depths:
            # From Chebyshev's steps, so that a poor start is not mistaken for a need of depth.
            name, steps = rung(condition, depth), 1 / chebyshev_roots(condition, depth)
            yield name, _softmax(config, name, steps, depth, config.spanning(condition))


def _small_steps(config: DepthConfig, name: str, count: int) -> ndarray:
    return stream(config.seed, name, "steps").uniform(0.2, 0.8, count) / config.condition


def _linear(config: DepthConfig, name: str, n_weights: int, law: Law, plan: Optimization) -> Fit:
    noise = stream(config.seed, name, "noise").standard_normal((n_weights, config.d, config.d))
    A = _small_steps(config, name, n_weights)[:, None, None] * np.eye(config.d)
    model = Restricted(torch.from_numpy(A + noise * 0.02 / config.condition), depth=config.depth)

    def loss(step: int) -> Tensor:
        rng = stream(config.seed, name, step)
        return model.expected_loss(data.covariances(law(config.batch, rng), rng)).mean()

    # A is of order 1/κ, and Adam's updates have the size of the learning rate.
    return Fit(model, loss, plan, rates={"A": 10 / config.condition})


def _softmax(config: DepthConfig, name: str, steps: ndarray, depth: int, law: Law) -> Fit:
    start = torch.from_numpy(steps).float()
    model = SoftmaxPair(config.d, start, sharpness=config.sharpness * steps.min(), depth=depth)

    def loss(step: int) -> Tensor:
        rng = stream(config.seed, name, step)
        tokens, labels = data.prompts(law(config.softmax_batch, rng), config.context, rng)
        return (model.predict(tokens.float()) - labels).square().mean() / config.d

    return Fit(model, loss, config.softmax)
